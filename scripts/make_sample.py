"""Writes the synthetic corpus and its analogy questions. Usage: python -m scripts.make_sample data

A word has a subject (France) and a role (capital). Its sentences take their template from the role
and their context words from the subject, so words on one subject are neighbours, and the offset
between two roles is similar for all subjects.
"""

import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

SEED = 1
SENTENCES_PER_WORD = 100


@dataclass(frozen=True)
class Theme:
    # For each role, sentences in which @ stands for the word and each ? for a context word.
    templates: list[list[str]]
    # A line for each subject: its word in every role, a colon, and its context words.
    table: str

    def parse_subjects(self) -> list[tuple[list[str], list[str]]]:
        rows = (line.split(":") for line in self.table.strip().splitlines())
        return [(words.split(), context_words.split()) for words, context_words in rows]


PLACES = Theme(
    [
        ["the country of @ exports ? and ?", "across its borders @ treasures ? and ?"],
        ["downtown streets in @ offer ? and ?", "the city of @ displays ? beside ?"],
        ["people speak fluent @ about ? and ?", "a phrase in @ describes ? or ?"],
    ],
    """
    france paris french: croissants brie lavender champagne
    italy rome italian: pasta opera gondolas espresso
    japan tokyo japanese: sushi kimonos origami sumo
    spain madrid spanish: paella flamenco tapas castanets
    germany berlin german: pretzels sauerkraut strudel bratwurst
    greece athens greek: feta olives temples moussaka
    korea seoul korean: kimchi taekwondo bibimbap hanbok
    russia moscow russian: borscht samovars ballet caviar
    sweden stockholm swedish: meatballs lingonberries herring crispbread
    turkey ankara turkish: baklava carpets kebabs bazaars
    """,
)
PEOPLE = Theme(
    [
        ["he is the @ with his ? and ?", "by himself the @ minds ? and ?"],
        ["she is the @ with her ? and ?", "by herself the @ minds ? and ?"],
    ],
    """
    king queen: thrones crowns sceptres realms
    man woman: jobs errands bills commutes
    boy girl: toys homework crayons playgrounds
    father mother: cradles lullabies prams bedtimes
    husband wife: weddings rings vows anniversaries
    actor actress: scripts stages costumes rehearsals
    waiter waitress: menus trays tips napkins
    monk nun: prayers cloisters hymns candles
    """,
)
ANIMALS = Theme(
    [
        ["an old grown @ knows ? and ?", "the heavy adult @ guards ? near ?"],
        ["a tiny newborn @ discovers ? and ?", "the playful baby @ sniffs ? near ?"],
    ],
    """
    dog puppy: bones leashes kennels barking
    cat kitten: whiskers yarn mice purring
    horse foal: saddles stables oats galloping
    sheep lamb: wool shepherds meadows bleating
    cow calf: milk barns clover mooing
    duck duckling: ponds reeds feathers quacking
    bear cub: honey caves salmon growling
    pig piglet: mud troughs acorns grunting
    """,
)
ADJECTIVES = Theme(
    [
        ["? are very @ quite like ?", "? seem rather @ just like ?"],
        ["? grow even @ than other ?", "? seem far @ than most ?"],
        ["? rank the @ among all ?", "? are the @ ever of ?"],
    ],
    """
    big bigger biggest: whales giants mountains oceans
    small smaller smallest: ants atoms crumbs seeds
    fast faster fastest: rockets cheetahs jets sprinters
    slow slower slowest: snails tortoises queues sloths
    cold colder coldest: glaciers winters icicles blizzards
    hot hotter hottest: ovens deserts flames volcanoes
    loud louder loudest: drums sirens trumpets engines
    sweet sweeter sweetest: cakes syrups peaches toffees
    """,
)
VERBS = Theme(
    [
        ["tomorrow we will @ some ? and ?", "you should soon @ more ? or ?"],
        ["yesterday they already @ some ? and ?", "long ago someone @ more ? or ?"],
    ],
    """
    eat ate: dinners sandwiches salads snacks
    drink drank: juices teas lemonades coffees
    write wrote: letters essays poems diaries
    sing sang: songs ballads anthems duets
    drive drove: cars trucks buses vans
    build built: houses bridges towers walls
    wear wore: coats hats boots scarves
    throw threw: balls darts javelins frisbees
    """,
)
THEMES = [PLACES, PEOPLE, ANIMALS, ADJECTIVES, VERBS]

# A name, a theme and the two roles that its questions relate. Five semantic sections come first.
SECTIONS = [
    ("country-capital", PLACES, 0, 1),
    ("country-language", PLACES, 0, 2),
    ("capital-language", PLACES, 1, 2),
    ("male-female", PEOPLE, 0, 1),
    ("adult-young", ANIMALS, 0, 1),
    ("gram1-comparative", ADJECTIVES, 0, 1),
    ("gram2-superlative", ADJECTIVES, 0, 2),
    ("gram3-past-tense", VERBS, 0, 1),
]


def generate_sentences(theme: Theme, rng: random.Random) -> Iterator[str]:
    for words, context_words in theme.parse_subjects():
        for word, templates in zip(words, theme.templates, strict=True):
            for _ in range(SENTENCES_PER_WORD):
                template = rng.choice(templates).replace("@", word).replace("?", "{}")
                yield template.format(*rng.sample(context_words, 2))


def generate_questions() -> Iterator[str]:
    for name, theme, first, second in SECTIONS:
        yield f": {name}"
        pairs = [f"{words[first]} {words[second]}" for words, _ in theme.parse_subjects()]
        yield from map(" ".join, permutations(pairs, 2))


def write_sample(directory: Path) -> None:
    rng = random.Random(SEED)
    corpus = [sentence for theme in THEMES for sentence in generate_sentences(theme, rng)]
    rng.shuffle(corpus)
    (directory / "synthetic-corpus.txt").write_text("\n".join(corpus) + "\n")
    (directory / "synthetic-questions.txt").write_text("\n".join(generate_questions()) + "\n")


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
