import sys

from stream_logreg.cli.main import main

sys.exit(main())
