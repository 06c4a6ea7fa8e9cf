import re
from pathlib import Path

import click
import pytest

from w2v.cli import program
from w2v.cli.unused_options import RULES

TRAIN = "train -train text -sample 0 -iter 1 -size 8 -threads 1"
NETWORK = "train-lm -model rnn -train text -output o -iter 1 -size 8 -threads 1"
TAGGER = "train-tagger -train tagged -output o -iter 1 -size 4 -hidden 4"


def find_unused_flags(log):
    return " ".join(re.findall(r"^(.*) ha(?:s|ve) no effect", log, re.MULTILINE)).replace(",", "")


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        (f"{TRAIN} -output o -checkpoint-interval 0", "-checkpoint-interval"),
        (f"{TRAIN} -output o -checkpoint-interval 60 -checkpoint c", ""),
        (f"{TRAIN} -output o -bucket 1000", "-bucket"),
        (f"{TRAIN} -output o -bucket 1000 -preset fast", ""),
        (f"{TRAIN} -output o -bucket 1000 -minn 2", ""),
        (f"{TRAIN} -output o -minn 2 -maxn 0", "-minn"),
        (f"{TRAIN} -output o -minn 0 -maxn 0", ""),
        (f"{TRAIN} -output o -softmax 1 -negative 20 -ns-exponent 0", "-negative -ns-exponent"),
        (f"{TRAIN} -output o -softmax 1 -negative 0 -hs 0", ""),
        (f"{TRAIN} -output o -hs 1 -negative 0 -ns-exponent 0.1", "-ns-exponent"),
        (f"{TRAIN} -output o -window 1 -fixed-window 1", "-fixed-window"),
        (f"{TRAIN} -output o -classes 2 -binary 1", "-binary"),
        (f"{TRAIN} -output o -classes 2 -binary 0 -hs 0 -cbow 1 -negative 5", ""),
        (f"{TRAIN} -save-context o -binary 1 -add-context 1", "-add-context"),
        (f"{TRAIN} -save-vocab o -min-count 2 -binary 0", "-size -iter -sample"),
        (f"{TRAIN} -output o -bucket 1000 -debug 0", ""),
        ("train-sentences -train text -output o -iter 1 -model fastsent -batch 256", "-batch"),
        ("train-lm -train text -output o -checkpoint-interval 5", "-checkpoint-interval"),
        (f"{NETWORK} -classes 2", "-classes"),
        (f"{NETWORK} -classes 0 -shortlist 3", "-shortlist"),
        (f"{NETWORK} -classes 2 -shortlist 3", ""),
        (f"{TAGGER} -valid tagged -valid-share 0.5", "-valid-share"),
        (f"{TAGGER} -valid-share 0 -patience 2", "-patience"),
        ("convert vectors o.npy -binary 1", "-binary"),
        ("convert vectors o.npy -binary 0", ""),
        ("eval-questions vectors 4 -limit 9 -questions questions", "-limit"),
        ("eval-questions vectors 9 -limit 4 -questions questions", "THRESHOLD"),
        ("eval-questions vectors 0 -limit 4 -questions questions", ""),
    ],
)
def test_unused_flags_are_named_once_and_no_others(run, line, flags):
    assert find_unused_flags(run(line)) == flags


def test_the_settings_of_a_model_count(run):
    run(f"{TRAIN} -save-model m -softmax 1 -maxn 3 -normalize 1")
    log = run(f"{TRAIN} -init m -output o -bucket 1000 -negative 7 -normalize 0")
    assert find_unused_flags(log) == "-negative -normalize"


def test_flags_for_networks_are_unused_on_other_models(run):
    run("train-lm -train text -output m -normalize 1")
    assert find_unused_flags(run("perplexity m text -carry 1 -normalize 0 -weights 1")) == (
        "-weights -carry -normalize"
    )
    assert find_unused_flags(run("perplexity m text -carry 0 -normalize 1")) == ""
    Path("blanks").write_text("id,question,a,b\n1,a ___ c,b,d\n")
    assert (
        find_unused_flags(run("eval-completion vectors -questions blanks -discount 0"))
        == "-discount"
    )


def test_every_rule_names_flags_of_its_command(run):
    for name, rules in RULES.items():
        params = program.get_command(click.Context(program), name).params
        known = {word for param in params for word in (*param.opts, param.human_readable_name)}
        for flags, _, _ in rules:
            assert set(flags.removeprefix("all but").split()) <= known
