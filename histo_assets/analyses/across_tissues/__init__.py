"""Does a donor age as a whole, or in one tissue?"""
