import sys

from lmfe_heal.cli import main

sys.exit(main())
