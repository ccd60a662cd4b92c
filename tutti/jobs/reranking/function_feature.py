"""A function of the user's own as a feature."""

from collections.abc import Mapping

import numpy as np

from tutti.jobs.errors import JobError
from tutti.jobs.nbest import NBest
from tutti.jobs.plugins import Plugin
from tutti.jobs.reranking.columns import Columns, Feature


def function_feature(plugin: Plugin) -> Feature:
    function = plugin.load()

    def feature(lists: NBest) -> Columns:
        result = function([lists.sources[owner] for owner in lists.owners.tolist()], list(lists.texts))
        named = result if isinstance(result, Mapping) else {"value": result}
        try:
            return {str(name): np.asarray(values, float).reshape(len(lists.texts)) for name, values in named.items()}
        except (TypeError, ValueError) as error:
            raise JobError(
                f"{plugin.label} must return one number for each of its {len(lists.texts)} "
                f"candidates, or a dictionary of such lists: {error}."
            ) from None

    return feature
