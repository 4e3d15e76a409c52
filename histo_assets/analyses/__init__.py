"""One module for each question. Tables in, tables out."""
