"""Records to slim rows: the checks that both inputs share, and the routing to classifiers."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from baserate.config import Config
from baserate.config.inputs import DecisionsInput, Format, LabelsInput
from baserate.config.time import HOUR
from baserate.events.batches import merge
from baserate.events.decisions import Columns, context, verdicts
from baserate.events.fields import id_parts, scales_costs
from baserate.events.records import Records
from baserate.events.rows import UNMONITORED, Batch
from baserate.events.tickets import ANSWER, PROPENSITY, TICKET, read_ticket
from baserate.events.values.cells import Mask, is_present
from baserate.events.values.ids import hash_ids, is_within_share, read_ids
from baserate.events.values.labels import ABSENT, UNDECIDED, expected_label, read_labels
from baserate.events.values.times import NO_TIME, read_times
from baserate.events.values.words import distinct, spelt_as, text_column

MAX_CLOCK_LEAD = HOUR
ASSUMED_LABEL_TIME = "labels_dated_at_their_decision"
UNDECIDED_LABEL = "undecided_labels"
_NOT_A_TIME = (
    "not an ISO 8601 or epoch time from 1970 to 2199; for another form, set the input's "
    "`time_format`, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M', or its `time_unit`, "
    "which is `spreadsheet` for a serial date such as 46083.5 and `days` for days since 1970"
)


def check(records: Records, config: Config, now: int | None) -> Batch:
    settings = getattr(config.inputs, records.input)
    if TICKET not in records.columns:
        batch = _checked(records, settings, config, now)
    else:
        is_answer = is_present(records.column(TICKET))
        answers = _checked(_from_tickets(records.only(is_answer)), LabelsInput(), config, now)
        batch = merge([answers, _checked(records.only(~is_answer), settings, config, now)])
    batch.rejected = sorted(records.rejected, key=lambda rejected: rejected.position)
    return batch


def _from_tickets(answers: Records) -> Records:
    """As labels with the standard fields, dated at their decisions."""
    written, codes = distinct(answers.column(TICKET))
    tickets = [read_ticket(text or "") for text in written]
    is_damaged = np.array([ticket is None for ticket in tickets], bool)[codes]
    answers.refuse(is_damaged, "bad_id", TICKET, "not a ticket as `baserate audit` wrote it")
    model, id, ts, propensity = (
        pa.array([ticket and ticket[index] for ticket in tickets], kind).take(codes)
        for index, kind in enumerate([pa.string(), pa.string(), pa.string(), pa.float32()])
    )
    columns = {"model": model, "id": id, "ts": ts, "label": answers.column(ANSWER)}
    checked = {PROPENSITY: propensity}
    return replace(answers, columns=columns, places={"label": ANSWER}, checked=checked)


def _checked(
    records: Records, settings: DecisionsInput | LabelsInput, config: Config, now: int | None
) -> Batch:
    """Refusals go to `records`."""
    batch = Batch()
    if not records.accepted.any():
        return batch
    ids = read_ids(records, id_parts(settings.fields))
    key, check = hash_ids(ids)
    records.checked = records.checked | {
        "key": pa.array(key),
        "check": pa.array(check),
        "ts": _times(records, "ts", settings, now),
        "source": text_column([records.source], np.zeros(len(records), np.int32)),
        "position": pa.array(records.positions),
        "id": ids,
    }
    routes = _routes(records, config)
    if records.input == "labels":
        _add_labels(batch, records, routes, config)
    else:
        _add_decisions(batch, records, routes, config)
        if "label" in records.columns:
            _add_label_column(batch, records, routes, config, now)
    return batch


def _times(records: Records, name: str, settings: Format, now: int | None) -> pa.Array:
    times = read_times(records.column(name), settings)
    records.refuse(times == NO_TIME, "bad_ts", name, _NOT_A_TIME)
    if now is not None:
        ahead = "over an hour ahead of this machine's clock; is the input's `time_zone` right?"
        records.refuse(times > now + MAX_CLOCK_LEAD, "future_ts", name, ahead)
    return pa.array(times)


def _routes(records: Records, config: Config) -> dict[str, Mask]:
    """The records that name each model, or that need not name one."""
    written, codes = distinct(records.column("model"))
    spell = spelt_as(config.models)
    names = [spell(name or "") for name in written]
    unnamed = ("",) if records.input == "labels" or len(config.models) == 1 else ()
    routes = {
        model: np.array([name in (model, *unnamed) for name in names]).take(codes)
        for model in config.models
    }
    unknown = ~np.logical_or.reduce(list(routes.values()))
    configured = f"not among the configured models ({', '.join(config.models)})"
    records.refuse(unknown, "unknown_model", "model", configured)
    return routes


def _classifiers(config: Config, model: str) -> list[str]:
    return [name for name, one in config.classifiers.items() if one.model_name == model]


def _table(columns: Columns, accepted: Mask) -> pa.Table:
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    return table if accepted.all() else table.filter(accepted)


def _monitored(batch: Batch, records: Records, sound: Mask, config: Config, model: str) -> Mask:
    """Those of the `sound` whose ids are in the model's share. The others are only noted."""
    if (share := config.models[model].monitored_share) == 1:
        return sound
    within = is_within_share(records.checked["check"].to_numpy(), share)
    dropped = sound & ~within
    _note(batch, _classifiers(config, model), UNMONITORED + records.input, dropped)
    batch.unmonitored.append((records.input, records.positions[dropped]))
    return sound & within


def _add_decisions(batch: Batch, records: Records, routes: dict[str, Mask], config: Config) -> None:
    for name, model in config.models.items():
        if not (routes[name] & records.accepted).any():
            continue
        own = records.only(routes[name])
        found = verdicts(own, model)
        records.accepted[routes[name]] = own.accepted
        if not (kept := _monitored(batch, own, own.accepted, config, name)).any():
            continue
        if model.monitored_share < 1:  # Spares reading the features of all the others.
            own = own.only(kept)
            found = [{field: one.filter(kept) for field, one in each.items()} for each in found]
        if not scales_costs(config, model):
            own.columns = {field: one for field, one in own.columns.items() if field != "amount"}
        optional, notes = context(own, model, config.inputs.decisions)
        shared = own.checked.copy()
        if not model.is_sampled:
            del shared["id"]
        for classifier, verdict in zip(_classifiers(config, name), found, strict=True):
            batch.decisions[classifier] = _table(shared | verdict | optional, own.accepted)
            if notes:
                batch.notes.setdefault(classifier, Counter()).update(notes)


def _add_labels(batch: Batch, records: Records, routes: dict[str, Mask], config: Config) -> None:
    """A label is refused only if none of the models that it goes to can read it."""
    used = np.zeros(len(records), bool)
    for name, model in config.models.items():
        theirs = (routes[name] | routes[model.labels.shared_with or name]) & records.accepted
        if not theirs.any():
            continue
        outcomes = read_labels(records.column("label"), model, config.inputs.labels)
        undecided = theirs & (outcomes[:, 0] == UNDECIDED)
        theirs &= outcomes[:, 0] >= 0
        used |= theirs | undecided
        _note(batch, _classifiers(config, name), UNDECIDED_LABEL, undecided)
        theirs = _monitored(batch, records, theirs, config, name)
        for index, classifier in enumerate(_classifiers(config, name) if theirs.any() else []):
            label = {"label": pa.array(outcomes[:, index])}
            batch.labels[classifier] = _table(records.checked | label, theirs)
    for name, model in config.models.items():
        records.refuse(routes[name] & ~used, "bad_label", "label", expected_label(model))


def _add_label_column(
    batch: Batch, decisions: Records, routes: dict[str, Mask], config: Config, now: int | None
) -> None:
    """An empty cell is a label still awaited. A bad one loses the label, not the decision."""
    labelled = np.zeros(len(decisions), bool)
    for name, model in config.models.items():
        outcomes = read_labels(decisions.column("label"), model, config.inputs.labels)
        labelled |= routes[name] & ~np.isin(outcomes[:, 0], (ABSENT, UNDECIDED))
    labels = replace(decisions, input="labels", accepted=decisions.accepted & labelled)
    dated = is_present(labels.column("label_ts"))
    with_time = replace(labels, accepted=labels.accepted & dated)
    known = _times(with_time, "label_ts", config.inputs.decisions, now)
    labels.accepted &= with_time.accepted | ~dated
    labels.checked = labels.checked | {"ts": pa.array(np.where(dated, known, labels.checked["ts"]))}
    _add_labels(batch, labels, routes, config)
    for name in config.models:
        assumed = labels.accepted & routes[name] & ~dated
        _note(batch, _classifiers(config, name), ASSUMED_LABEL_TIME, assumed)


def _note(batch: Batch, classifiers: list[str], note: str, records: Mask) -> None:
    if count := int(np.count_nonzero(records)):
        for classifier in classifiers:
            batch.notes.setdefault(classifier, Counter())[note] += count
