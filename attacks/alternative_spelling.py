"""British spellings for American ones.

Words whose spelling depends on their sense are left out: check, curb, draft, license, meter, practice, program,
story, tire and ton.
"""

import functools
import random
import re

from pydantic import Field

from mgt_core.contracts import TextAttack, register

from ._edits import RAID, pick, rounded, splice
from ._lexicon import in_case_of, require_english

_OUR = """
    arbor ardor armor behavior candor clamor color demeanor endeavor favor fervor flavor harbor honor humor labor
    misdemeanor neighbor odor parlor rancor rigor rumor savior savor splendor tumor valor vapor vigor
"""
_ISE = """
    agon anonym antagon apolog author bapt brutal capital categor central character civil colon commercial computer
    conceptual contextual critic criminal custom decentral decriminal dehuman democrat demon demoral destabil digit
    discret dramat econom empath emphas energ epitom equal familiar fantas fertil final formal galvan general global
    harmon hospital human hypothes ideal immortal immun incentiv industrial institutional internal ion item jeopard
    legal legitim liberal local magnet marginal material maxim mechan memor mesmer minim mobil modern monet monopol
    national natural neutral normal optim organ ostrac oxid parameter patron penal personal polar politic popular
    pressur priorit privat public quant radical random rational real recogn regular reorgan revital revolution
    romantic sanit scrutin sensit social special stabil standard steril stigmat subsid summar symbol sympath synchron
    synthes terror theor token traumat trivial urban util vandal verbal victim visual vocal weapon
"""
_DOUBLED = """
    cancel channel counsel dial duel equal fuel label level marvel model panel quarrel refuel remodel rival shovel
    signal total travel tunnel unravel
"""
_RE = "caliber center centimeter epicenter fiber kilometer liter luster meager millimeter saber somber specter theater"
_PAIRS = """
    acknowledgment/acknowledgement aging/ageing airplane/aeroplane airplanes/aeroplanes aluminum/aluminium
    analog/analogue anemia/anaemia anesthesia/anaesthesia anesthetic/anaesthetic archeology/archaeology
    artifact/artefact artifacts/artefacts catalog/catalogue catalogs/catalogues centered/centred centering/centring
    councilor/councillor councilors/councillors counselor/counsellor counselors/counsellors cozy/cosy defense/defence
    defenseless/defenceless defenses/defences diarrhea/diarrhoea distill/distil enroll/enrol enrollment/enrolment
    estrogen/oestrogen fulfill/fulfil fulfillment/fulfilment fulfills/fulfils gray/grey grueling/gruelling
    hemorrhage/haemorrhage installment/instalment installments/instalments instill/instil jewelry/jewellery
    leukemia/leukaemia maneuver/manoeuvre maneuvered/manoeuvred maneuvering/manoeuvring maneuvers/manoeuvres
    marvelous/marvellous mold/mould molded/moulded molds/moulds mustache/moustache offense/offence offenses/offences
    orthopedic/orthopaedic pajamas/pyjamas pediatric/paediatric pediatrician/paediatrician plow/plough
    plowed/ploughed pretense/pretence skeptic/sceptic skeptical/sceptical skepticism/scepticism skeptics/sceptics
    skillful/skilful skillfully/skilfully smoldering/smouldering sulfur/sulphur willful/wilful woolen/woollen
"""
_LETTERS = re.compile(r"(?<![^\s\"“‘(\[*—-])[A-Za-z]{4,}+(?![\w@/\u0300-\u036f]|\.\w)")


@functools.cache
def british() -> dict[str, str]:
    """By American spelling."""
    families = (
        (_OUR, 2, "or", "our", " s ed ing er ers al ally able ably ful less ite ites y ly hood hoods"),
        (_ISE, 0, "iz", "is", "e es ed ing er ers able ation ations ational"),
        ("anal catal paral", 0, "yz", "ys", "e es ed ing er ers"),
        (_DOUBLED, 0, "", "l", "ed ing er ers"),
        (_RE, 2, "er", "re", " s"),
    )
    table = dict(pair.split("/") for pair in _PAIRS.split())
    for words, cut, american, theirs, endings in families:
        for stem in (word[: len(word) - cut] for word in words.split()):
            table |= {stem + american + ending: stem + theirs + ending for ending in endings.split(" ")}
    del table["humoral"]
    return table


@register("alternative-spelling")
class AlternativeSpelling(TextAttack):
    """Turns American spellings into British ones. English only."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(1, ge=0, le=1)
    """The share of the American spellings that change."""

    def apply(self, text: str, rng: random.Random) -> str:
        require_english(text, self.rate)
        table = british()
        found = [match for match in _LETTERS.finditer(text) if match[0].lower() in table]
        chosen = pick(found, rounded(self.rate, len(found)), rng)
        return splice(text, [(*match.span(), in_case_of(match[0], table[match[0].lower()])) for match in chosen])
