"""The faults behind a figure of the overview."""

import streamlit as st

from gpuconform.core.finding import Blame
from gpuconform.report.triage import State, standing
from gpuconform.store.files import Row
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, fault_list, labels, markup

_ONE_RUN, _LATEST = "run", "latest"
_SOURCES = {_ONE_RUN: "one run", _LATEST: "the latest run of each target"}


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    with st.container(horizontal=True):
        source = controls.choose("Faults of", "of", list(_SOURCES), _SOURCES.__getitem__)
        state = controls.narrow("State", "state", list(State))
        blame = controls.narrow("Blame", "blame", list(Blame))
        text = controls.search("Id, reason or case contains", "contains").lower()
    if source == _LATEST:
        standings = fault_list.latest_standings(reader)
    else:
        standings = [standing(reader, controls.choose_part(reader))]
    groups = [
        group
        for group in fault_list.grouped(standings)
        if state in (None, group[0].state)
        and blame in (None, group[0].row["blame"])
        and any(_mentions(fault.row, text) for fault in group)
    ]
    if groups:
        fault_list.show(groups)
    else:
        markup.text("No fault matches.")


def _mentions(finding: Row, text: str) -> bool:
    every = (finding["finding_id"], labels.in_words(finding), *finding["case_ids"])
    return any(text in words.lower() for words in every)
