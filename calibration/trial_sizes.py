"""Every script here runs in full, for the figures in the docs, or with --tiny, to show that it still works.

make calibrate [ONLY=NAME] [FLAGS=--tiny]
"""

import argparse
import sys

TINY = "--tiny" in sys.argv


def size(full, tiny):
    return tiny if TINY else full


def make_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="Do so little that the figures mean nothing.")
    return parser


def add_trials(parser, full, tiny):
    parser.add_argument("--trials", type=int, default=size(full, tiny))
    parser.add_argument("--first", type=int, default=0, help="The first trial's number, which is its seed.")
