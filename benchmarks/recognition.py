"""Identification, false matches and enrollment validation on the shared corpora.

Usage: python benchmarks/recognition.py {default,pretrained} [TABLE...] [--background FILE]

Rates have 95 % intervals from resampling the probes' speakers. A false match is an impostor trial
whose LLR reaches the default threshold, before any veto or attack check could stop it.
"""

import argparse
import csv
from functools import cache
from itertools import batched, product

import numpy as np
from common import TIMIT, print_markdown
from expert_features import (
    OTHER_CORPORA,
    PROTOCOL_CORPORA,
    collect_people,
    extract_entries,
    load_pipeline,
    read_protocol,
    select_modality,
)
from paths import DATA

from talkprint.core.types import Modality
from talkprint.metrics import compute_rate_interval
from talkprint.recognition import ReferenceSet
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE
from talkprint.recognition.decision import (
    compute_llr_threshold,
    decide_identification,
    decide_verification,
)
from talkprint.recognition.enrollment import EnrollmentValidator
from talkprint.scoring.reliability import discount_competitors

VIDEO_CORPORA = "wild-video", "crema-d", "deepfake-timit"
OTHER_CAMERA_PEOPLE = 8
WRONG_CLIPS_PER_PERSON = 4
DEGRADATIONS = "clean", "size@128x96+dim", "size@48x36+babble@0", "no-picture+narrowband@3400"
NOISES = [
    f"{noise}@{snr_db}{variation}"
    for variation in ("", "~")
    for noise in ("white", "babble", "noise")
    for snr_db in (20, 10, 0, -10)
]


def format_rate(outcomes, speakers, digits=0):
    if not len(outcomes):
        return "-"
    outcomes = np.asarray(outcomes, bool)
    low, high = (100 * value for value in compute_rate_interval(outcomes, speakers))
    return (
        f"{100 * outcomes.mean():.{digits}f} % ({low:.{digits}f}-{high:.{digits}f}), "
        f"{outcomes.sum()}/{len(outcomes)}"
    )


class Benchmark:
    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.config = self.pipeline.system.decision
        self.threshold = compute_llr_threshold(DEFAULT_FALSE_MATCH_RATE, self.config)
        self.load_enrollment = cache(self.load_enrollment)
        self.load_references = cache(self.load_references)

    def load_enrollment(self, corpus):
        return extract_entries(self.pipeline, read_protocol(corpus)[0], enrolling=True)

    def load_references(self, corpus):
        return self.pipeline.create_references(collect_people(self.load_enrollment(corpus)))

    def load_probes(self, corpus, condition="clean", modality=None):
        probes = extract_entries(self.pipeline, read_protocol(corpus)[1], condition)
        return [select_modality(self.pipeline, p, modality) for p in probes] if modality else probes

    def score_probes(self, references, probes):
        reference_set = ReferenceSet.from_references(references)
        return [self.pipeline.score_features(p.features.experts, reference_set) for p in probes]

    def identify_probes(self, corpus, probes):
        """Return each probe's decision, and whether its speaker is ranked first."""
        names = list(references := self.load_references(corpus))
        outcomes, is_first = [], []
        for probe, scores in zip(probes, self.score_probes(references, probes), strict=True):
            decision = decide_identification(
                scores, len(names), DEFAULT_FALSE_MATCH_RATE, self.config
            )
            outcomes.append(decision.outcome)
            is_first.append(bool(scores.experts) and names[scores.llr.argmax()] == probe.speaker)
        return np.array(outcomes), np.array(is_first)

    def print_identification(self):
        rows = []
        for corpus, modality in [(c, None) for c in PROTOCOL_CORPORA] + [
            (corpus, Modality.AUDIO) for corpus in VIDEO_CORPORA
        ]:
            probes = self.load_probes(corpus, modality=modality)
            speakers = np.array([probe.speaker for probe in probes])
            outcomes, is_first = self.identify_probes(corpus, probes)
            mated, is_match = (
                np.isin(speakers, [*self.load_references(corpus)]),
                outcomes == "match",
            )
            by_person = [
                (is_match & is_first)[speakers == name].mean() for name in set(speakers[mated])
            ]
            rows.append(
                [
                    corpus + (", voice alone" if modality else ""),
                    format_rate((is_match & is_first)[mated], speakers[mated]),
                    f"{100 * np.mean(by_person):.0f} %",
                    format_rate((outcomes == "unknown")[mated], speakers[mated]),
                    (~is_first[mated]).sum(),
                    (is_match & ~is_first)[mated].sum(),
                    f"{is_match[~mated].sum()}/{(~mated).sum()}" if not mated.all() else "-",
                ]
            )
        headers = "Corpus", "Matched", "Mean over people", "Unknown", "Rank-1 errors"
        print_markdown("Identification", [*headers, "Misnamed", "Non-mated named"], rows)

    def measure_single_galleries(self, references, probes):
        """Return the true and the false match rate of galleries of one."""
        llrs = np.array([scores.pairwise_llr for scores in self.score_probes(references, probes)])
        speakers = np.broadcast_to([[probe.speaker] for probe in probes], llrs.shape)
        is_accepted, targets = llrs >= self.threshold, speakers == [*references]
        true_rate = format_rate(is_accepted[targets], speakers[targets])
        return true_rate, format_rate(is_accepted[~targets], speakers[~targets], 2)

    def print_false_matches(self):
        designs = [(corpus, None) for corpus in (*PROTOCOL_CORPORA, *OTHER_CORPORA)]
        designs += product(("crema-d", "deepfake-timit"), Modality)
        headers = "Corpus", "True matches", "Gallery of 1", "2", "5", "All", "Mixed"
        print_markdown("False matches", headers, (self._count_false_matches(*d) for d in designs))

    def _count_false_matches(self, corpus, modality):
        """References are independent, so any gallery's LLRs follow from the pairwise ones."""
        references, probes = (
            self.load_references(corpus),
            self.load_probes(corpus, "clean", modality),
        )
        other = self.load_references("crema-d" if corpus != "crema-d" else "deepfake-timit")
        everyone = references | dict([*other.items()][:OTHER_CAMERA_PEOPLE])
        pairwise = [scores.pairwise_llr for scores in self.score_probes(everyone, probes)]
        own, prior = range(len(references)), self.pipeline.system.fusion.competitor_prior
        designs = [[*map(list, batched(own, n, strict=False))] for n in (2, 5, len(own))]
        designs.append([[index, *range(len(own), len(everyone))] for index in own])
        names = [*everyone]
        counts = [
            sum(
                llr >= self.threshold and index in own and names[index] != probe.speaker
                for probe, llrs in zip(probes, pairwise, strict=True)
                for gallery in galleries
                for index, llr in zip(
                    gallery, discount_competitors(llrs[gallery], prior), strict=True
                )
            )
            for galleries in designs
        ]
        label = corpus + (f", {modality} alone" if modality else "")
        return [label, *self.measure_single_galleries(references, probes), *counts]

    def print_enrollment(self):
        """Offer each person's probes, and other people's, as further enrollment clips."""
        designs = [(corpus, None) for corpus in PROTOCOL_CORPORA]
        designs += product(VIDEO_CORPORA, Modality)
        headers = (
            "Offered clips",
            "Right ones refused",
            "Wrong ones refused",
            "Wrong ones that admit",
        )
        print_markdown("Enrollment", headers, (self._offer_clips(*design) for design in designs))

    def _offer_clips(self, corpus, modality):
        """The last cell counts forced wrong clips that admit another clip of their speaker."""
        offers = extract_entries(self.pipeline, read_protocol(corpus)[1], enrolling=True)
        offers = [select_modality(self.pipeline, c, modality) if modality else c for c in offers]
        rng, probes = np.random.default_rng(0), self.load_probes(corpus)
        right, wrong, admitted = [], [], []
        for name, existing in collect_people(self.load_enrollment(corpus)).items():
            refused = EnrollmentValidator(self.pipeline, name).find_mismatches(
                [clip.features for clip in offers], existing
            )
            usable = [index for index, clip in enumerate(offers) if clip.features.experts]
            for index in usable:
                speaker = offers[index].speaker
                (right if speaker == name else wrong).append((index in refused, speaker))
            impostors = [index for index in usable if offers[index].speaker != name]
            for index in rng.permutation(impostors)[:WRONG_CLIPS_PER_PERSON]:
                clip, others = offers[index], probes[:index] + probes[index + 1 :]
                if not (attempts := [probe for probe in others if probe.speaker == clip.speaker]):
                    continue
                reference = self.pipeline.create_reference([*existing, clip.features])
                decisions = (
                    decide_verification(scores, 0, {}, DEFAULT_FALSE_MATCH_RATE, self.config)
                    for scores in self.score_probes({name: reference}, attempts)
                )
                admitted.append((any(d.outcome == "accept" for d in decisions), clip.speaker))
        rates = (
            format_rate(*zip(*results, strict=True), 1) for results in (right, wrong, admitted)
        )
        return [corpus + (f", {modality} alone" if modality else ""), *rates]

    def print_new_people(self):
        """Validate each corpus's own enrollment, and each person's probes under a second name."""
        rows = []
        for corpus in (*PROTOCOL_CORPORA, *OTHER_CORPORA):
            people = collect_people(self.load_enrollment(corpus))
            references = ReferenceSet.from_references(self.load_references(corpus))
            refused, blocked, duplicates = [], [], []
            for name, clips in people.items():
                validator = EnrollmentValidator(self.pipeline, name)
                mismatches = validator.find_mismatches(clips, [])
                refused += [(index in mismatches, name) for index in range(len(clips))]
                blocked.append(bool(validator.find_duplicate(clips, references, len(people))))
            for name, clips in collect_people(self.load_probes(corpus)).items():
                if name in people:
                    validator = EnrollmentValidator(self.pipeline, f"{name} again")
                    duplicates.append(
                        validator.find_duplicate(clips, references, len(people)) == name
                    )
            counts = (f"{sum(results)}/{len(results)}" for results in (blocked, duplicates))
            rows.append([corpus, format_rate(*zip(*refused, strict=True), 1), *counts])
        headers = (
            "Corpus",
            "Right clips refused",
            "People refused as another",
            "Second names refused",
        )
        print_markdown("New people", headers, rows)

    def print_demographics(self):
        with (DATA / "crema-d/demographics.csv").open() as file:
            people = {row["speaker"]: row for row in csv.DictReader(file)}
        references, probes = self.load_references("crema-d"), self.load_probes("crema-d")
        llrs = np.array([scores.pairwise_llr for scores in self.score_probes(references, probes)])
        speakers, names = np.array([probe.speaker for probe in probes]), np.array([*references])
        outcomes, is_first = self.identify_probes("crema-d", probes)
        is_missed, rows = ~((outcomes == "match") & is_first), []
        for column in "sex", "race":
            for value in sorted({people[name][column] for name in names}):
                members = [name for name in names if people[name][column] == value]
                is_member = np.isin(speakers, members)
                pairs = np.outer(is_member, np.isin(names, members)) & (speakers[:, None] != names)
                false_matches = llrs[pairs] >= self.threshold, speakers[pairs.nonzero()[0]]
                missed = format_rate(is_missed[is_member], speakers[is_member], 1)
                rows.append([value, len(members), missed, format_rate(*false_matches, 2)])
        headers = "Group", "People", "Not matched", "False matches within the group"
        print_markdown("crema-d by sex and race", headers, rows)

    def print_noises(self):
        """Print the rank-1 errors, and the false matches in galleries of one."""
        references, cells = self.load_references("deepfake-timit"), []
        for condition in NOISES:
            probes = self.load_probes("deepfake-timit", condition)
            _, is_first = self.identify_probes("deepfake-timit", probes)
            false_matches = self.measure_single_galleries(references, probes)[1].split()[-1]
            cells.append(f"{(~is_first).sum()}; {false_matches}")
        rows = [
            [NOISES[i].replace("20", "SNR"), *cells[i : i + 4]] for i in range(0, len(cells), 4)
        ]
        headers = "Noise", "20 dB", "10 dB", "0 dB", "-10 dB"
        print_markdown(f"{TIMIT}: rank-1 errors of 88; false matches", headers, rows)

    def print_degradations(self):
        references, rows = self.load_references("deepfake-timit"), []
        for condition in DEGRADATIONS:
            probes = self.load_probes("deepfake-timit", condition)
            _, is_first = self.identify_probes("deepfake-timit", probes)
            rows.append(
                [condition, (~is_first).sum(), *self.measure_single_galleries(references, probes)]
            )
        headers = "Probes", "Rank-1 errors", "True matches", "False matches"
        print_markdown(f"{TIMIT}: degraded probes", headers, rows)


TABLES = (
    "identification",
    "false_matches",
    "enrollment",
    "new_people",
    "demographics",
    "noises",
    "degradations",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["default", "pretrained"])
    parser.add_argument("tables", nargs="*", choices=TABLES)
    parser.add_argument("--background")
    arguments = parser.parse_args()
    benchmark = Benchmark(load_pipeline(arguments.system, arguments.background))
    for table in arguments.tables or TABLES:
        getattr(benchmark, f"print_{table}")()
