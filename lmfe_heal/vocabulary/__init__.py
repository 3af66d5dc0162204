"""The bytes of each token, from any kind of tokenizer, and the prefix tree over them."""

from lmfe_heal.vocabulary.vocabulary import Vocabulary, encoder_of, table_of

__all__ = ["Vocabulary", "encoder_of", "table_of"]
