"""Checking the licence that a model is to be published under."""

import logging
from difflib import get_close_matches

from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.caveats import restrictions

LIST = "https://huggingface.co/docs/hub/repositories-licenses"

_IDENTIFIERS = """
afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m
bigscience-bloom-rail-1.0 bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear
bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0
cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0
cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 eupl-1.2
fair-noncommercial-research-license gemma gfdl gpl gpl-2.0 gpl-3.0 grok2-community h-research
intel-research isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3 llama4
lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by ofl-1.1 openmdw-1.0 openmdw-1.1 openrail openrail++
osl-3.0 other pddl postgresql unknown unlicense wtfpl zlib
"""

logger = logging.getLogger(__name__)


def warn_if_looser(licence: str, data_licence: str) -> None:
    """No refusal, since the author may have other terms from the data's owners."""
    dropped = [term for term in restrictions(data_licence) if term not in restrictions(licence)]
    if dropped and licence not in ("other", "unknown"):
        logger.warning(
            "--license %s does not keep the %s terms of the training data (%s): "
            "give a licence that does, or other, unless the data's owners allow it",
            *(licence, " and ".join(dropped), data_licence),
        )


def check_licence(licence: str) -> None:
    """The hub refuses an identifier that it lacks only once the repository is made."""
    known = _IDENTIFIERS.split()
    if licence not in known:
        close = get_close_matches("-".join(licence.lower().split()), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"give other, or one from {LIST}"
        raise SettingsError(f"--license {licence} is not one of the hub's identifiers: {hint}")
