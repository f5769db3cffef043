"""Lists or runs a file of unittest cases, and reports as GoogleTest does.

Usage: runner.py FILE --gtest_list_tests, or runner.py FILE --gtest_filter=NAME:NAME.
"""

import argparse
import importlib
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path


def flatten(tests: unittest.TestSuite | unittest.TestCase) -> Iterator[unittest.TestCase]:
    if isinstance(tests, unittest.TestCase):
        yield tests
    else:
        for test in tests:
            yield from flatten(test)


def run(name: str, test: unittest.TestCase) -> bool:
    print(f"[ RUN      ] {name}", flush=True)
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    for _, traceback in result.errors + result.failures:
        print(traceback)
    if not result.wasSuccessful():
        mark = "[  FAILED  ]"
    elif result.skipped or result.expectedFailures:
        mark = "[  SKIPPED ]"
    else:
        mark = "[       OK ]"
    print(f"\n{mark} {name}", flush=True)
    return result.wasSuccessful()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--gtest_filter")
    arguments, _ = parser.parse_known_args()

    sys.path.insert(0, str(arguments.file.parent))
    module = importlib.import_module(arguments.file.stem)
    found = flatten(unittest.defaultTestLoader.loadTestsFromModule(module))
    tests = {test.id().removeprefix(f"{module.__name__}."): test for test in found}
    if arguments.gtest_filter is None:
        for name in tests:
            print(name.replace(".", ".\n  "))
        return 0
    results = [run(name, tests[name]) for name in arguments.gtest_filter.split(":")]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
