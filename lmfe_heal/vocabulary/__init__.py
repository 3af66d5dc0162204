"""The bytes of each token, from any kind of tokenizer, and the prefix tree over them."""

from lmfe_heal.vocabulary.vocabulary import Vocabulary

__all__ = ["Vocabulary"]
