"""English words that carry grammar rather than meaning. No attack swaps them for synonyms."""

_LISTED = """
    a about above across after again against all along also although am among an and another any anyone anything are
    around as at be because been before behind being below between beyond both but by can cannot could did do does
    doing done down during each either even ever every everyone everything few for from had has have having he her here
    hers herself him himself his how i if in into is it its itself just least less many may me might mine more most much
    must my myself neither never no none nor not nothing now of off on once one only onto or other others our ours
    ourselves out over own per same shall she should since so some someone something such than that the their theirs
    them themselves then there these they this those though through to too toward towards under until up upon us very
    was we were what whatever when where whether which while who whom whose why will with within without would yes yet
    you your yours yourself two three four five six seven eight nine ten hundred thousand million billion
"""
FUNCTION_WORDS = frozenset(_LISTED.split())
