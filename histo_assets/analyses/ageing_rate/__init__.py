"""When does a tissue age?"""
