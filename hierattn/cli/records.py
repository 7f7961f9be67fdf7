"""The records that `evaluate` and `compare` score a run on."""

from argparse import Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hierattn.config.schema import Data
    from hierattn.data.records import Records
    from hierattn.runs.run import Run


def data_for(run: "Run", options: Namespace) -> "Data":
    """The data set that the options name, or the run's own, with the run's encoders."""
    import dataclasses

    from hierattn.config.convert import build
    from hierattn.config.loading import apply_settings
    from hierattn.config.precision import settled
    from hierattn.config.schema import Config
    from hierattn.config.yaml_files import Reader
    from hierattn.errors import UserError

    if run.records is None and not options.data:
        raise UserError(f"{run.folder.name} has no data of its own; give --data NAME --root DIR")
    if other := [setting for setting in options.settings if not setting.startswith("data.")]:
        raise UserError(f"here --set changes only data.* settings, not {other[0]}")
    own = dataclasses.asdict(run.config.data)
    tree = {"data": own | {"records": None}}  # A run never decides where anything is written.
    if options.data:
        encoders = {key: x for key, x in own.items() if key.endswith(("_encoder", "precision"))}
        tree = {"data": Reader().data_set(options.data)["data"] | encoders}
    return settled(build(Config, apply_settings(tree, options.settings, options.root)).data, run.config.data)


def records_for(run: "Run", options: Namespace) -> "Records":
    """The run's own records, or another data set's through the run's encoders."""
    import contextlib

    from hierattn.config.detector_graph import refuse_unsafe_detector
    from hierattn.config.schema import RELEASE
    from hierattn.data.prepare import plan, prepare
    from hierattn.errors import UserError
    from hierattn.runs.restoring import own_records
    from hierattn.runs.starting import check_encoders

    if options.data or options.root or options.settings or run.records is None:
        data = data_for(run, options)
        if not options.trust_code:
            refuse_unsafe_detector(data)
        # The run's own data, which has moved, is read by the run's own rules.
        planned = None
        with contextlib.suppress(UserError):
            planned = plan(data, run.encoders, run.release) if run.release < RELEASE else None
        is_own = planned and planned.fingerprint == run.fingerprint
        records = prepare(planned if planned and is_own else plan(data, run.encoders, known=[run.fingerprint]))
    else:
        records = own_records(run)
    check_encoders(run, records)
    return records
