"""What `import gensim` finds in a process that inherits `sys.path` after `install_alias`."""

import sys

from w2v.gensim.alias import install_alias

if __name__ == "gensim":
    del sys.modules[__name__]
    install_alias()
