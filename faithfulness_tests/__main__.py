import sys

from faithfulness_tests.harness.command import main

if __name__ == "__main__":
    sys.exit(main())
