import sys

from onecopy._cli.main import main

sys.exit(main())
