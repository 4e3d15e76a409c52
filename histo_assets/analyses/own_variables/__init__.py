"""A lab's own question: its variables, survival and repeat biopsies against the age gap."""
