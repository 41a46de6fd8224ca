"""The scrub mask beside Presidio's recognizers, on seeded sentences whose values Faker makes."""

import random
import tempfile
from pathlib import Path

from bench.engine import batches, in_turns
from tests.support.resources import mask, masking, write
from tidegate import Enforcer, Record

TIDEGATE, PRESIDIO, INNOCENT = "Tidegate", "Presidio", "innocent"
KINDS = {
    "email": lambda fake: fake.free_email(),
    "phone": lambda fake: fake.phone_number(),
    "card": lambda fake: _grouped(fake, fake.credit_card_number(), " -"),
    "iban": lambda fake: _grouped(fake, fake.iban(), " "),
    "ip": lambda fake: fake.ipv4_public() if fake.pybool() else fake.ipv6(),
    "ssn": lambda fake: fake.ssn(),
}
_HARMLESS = [
    lambda fake: fake.date_time_between_dates(1_500_000_000, 1_800_000_000).isoformat(sep=" ", timespec="seconds"),
    lambda fake: fake.date_time_between_dates(1_500_000_000, 1_800_000_000).strftime("%d.%m.%Y"),
    lambda fake: fake.numerify("%#########" + fake.random_element(["", "###"])),
    lambda fake: fake.numerify(fake.random_element(["%.#.%", "v%.##.#", "%,###.##", "%# ###", "#%:#%"])),
    lambda fake: fake.bothify("???-#####").upper(),
    lambda fake: fake.uuid4(),
    lambda fake: fake.sha1(),
    lambda fake: fake.ean13(),
    lambda fake: fake.isbn13(),
    lambda fake: f"{fake.latitude()}, {fake.longitude()}",
    lambda fake: fake.url(),
    lambda fake: fake.word(),
]
_LOCALES = ["en_US", "en_GB", "de_DE", "fr_FR", "en_IN", "pt_BR"]
_OF_EACH_KIND = 300
# So that a turn of ours is long enough to time.
_REPEATS = 50


def _grouped(fake, text, gaps):
    return fake.random_element(["", *gaps]).join(text[at : at + 4] for at in range(0, len(text), 4))


def sentences(seed):
    """Each with its kind and its value. No word beside a value says what it is."""
    from faker import Faker

    Faker.seed(seed)
    rng, fakes = random.Random(seed), [Faker(locale) for locale in _LOCALES]
    for kind in [*KINDS, *[INNOCENT] * len(KINDS)] * _OF_EACH_KIND:
        value = KINDS.get(kind, rng.choice(_HARMLESS))(fakes[0] if kind == "ssn" else rng.choice(fakes))
        yield kind, value, f"{fakes[0].sentence(8)[:-1]} {value}{rng.choice('., ')} {fakes[0].sentence(8)}"


def _presidio():
    """Without its language model, which these recognizers do not need. Every result counts, whatever its score."""
    from presidio_analyzer import predefined_recognizers as known
    from tldextract import tldextract

    # Its email recognizer would otherwise download the list of domains.
    tldextract.TLD_EXTRACTOR = tldextract.TLDExtract(cache_dir=None, suffix_list_urls=())
    names = ["Email", "Phone", "CreditCard", "Iban", "Ip", "UsSsn"]
    recognizers = [getattr(known, f"{name}Recognizer")() for name in names]

    def scrub(text):
        found = [each for one in recognizers for each in one.analyze(text, one.supported_entities, None)]
        hidden = {at for each in found for at in range(each.start, each.end)}
        return "".join("*" if at in hidden else character for at, character in enumerate(text)) if found else text

    return scrub


def _shares(name, samples, results):
    """Of each kind, how many values are no longer whole in their sentence. Of innocent text, how much has changed."""
    for kind in (*KINDS, INNOCENT):
        pairs = [(sample, result) for sample, result in zip(samples, results, strict=True) if sample[0] == kind]
        gone = [(text if kind == INNOCENT else value) not in result for (_, value, text), result in pairs]
        yield f"{name}, % of {kind}", 100 * sum(gone) / len(gone)


def lead(results, what):
    return [results[f"{TIDEGATE}, % of {what}"] - results[f"{PRESIDIO}, % of {what}"]]


def measure(rounds, seed=14):
    samples, peer = list(sentences(seed)), _presidio()
    with tempfile.TemporaryDirectory() as folder:
        policy = write(Path(folder, "policy.yaml"), masking("m", "notes", mask("$", "scrub")))
        enforcer = Enforcer.from_path(policy, format="string")
    texts = [text for *_, text in samples]
    records = [Record("notes", text) for text in texts]
    contenders = {
        TIDEGATE: (enforcer.evaluate, batches(records * _REPEATS)),
        PRESIDIO: (lambda batch: list(map(peer, batch)), batches(texts)),
    }
    ours = [verdict.value.decode() for verdict in enforcer.evaluate(records)]
    shares = dict(_shares(TIDEGATE, samples, ours)) | dict(_shares(PRESIDIO, samples, list(map(peer, texts))))
    return in_turns(contenders, rounds) | shares
