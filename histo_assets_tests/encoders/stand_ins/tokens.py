import string

from transformers import CLIPTokenizer

LETTERS = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
VOCABULARY = {token: i for i, token in enumerate([*LETTERS, "<|startoftext|>", "<|endoftext|>"])}


def letter_tokenizer():
    """CLIP's tokenizer with a token for each letter."""
    return CLIPTokenizer(vocab=VOCABULARY, merges=[])
