"""The faults behind a figure of the overview."""

import streamlit as st

from gpuconform.core.finding import Blame
from gpuconform.report.triage import State, faults_of_run
from gpuconform.store.reader import Reader
from gpuconform_dashboard import controls, fault_list, labels

_SOURCES = {"run": "one run", "target": "one target, as it stands", "latest": "all targets, as they stand"}


def show(reader: Reader) -> None:
    controls.require_runs(reader)
    with st.container(horizontal=True):
        source = controls.choose("Faults of", "of", list(_SOURCES), _SOURCES.__getitem__)
        state = controls.narrow("State", "state", list(State))
        blame = controls.narrow("Blame", "blame", list(Blame))
        search = controls.search()
    if source == "run":
        faults = faults_of_run(reader, controls.choose_part(reader))
    else:
        of_target = {each.latest[-1].target: each.faults for each in fault_list.standings(reader)}
        targets = list(of_target)
        if source == "target":
            targets = [controls.choose("Target", "target", targets, labels.short)]
        faults = [fault for target in targets for fault in of_target[target]]
    chosen = (f for f in faults if state in (None, f.state) and blame in (None, f.row["blame"]))
    fault_list.show(fault_list.grouped(chosen), search)
