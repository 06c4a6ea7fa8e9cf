"""The model container, checkpoints, and migrations from older formats."""

lazy from w2v.storage.container import DTYPES as DTYPES
lazy from w2v.storage.container import ModelFile as ModelFile
lazy from w2v.storage.container import is_model as is_model
lazy from w2v.storage.container import open_model as open_model
lazy from w2v.storage.container import pack_words as pack_words
lazy from w2v.storage.container import restore_object as restore_object
lazy from w2v.storage.container import save_model as save_model
lazy from w2v.storage.container import serialize_model as serialize_model
