"""The details of the status that the top of the page has no room for."""

from rocmonitor.report.sections.subject import Subject, Values
from rocmonitor.report.status_text import status_facts

AT_THE_TOP = ("Why", "Latest AUC", "Projected AUC", "Silenced", "Turned off", "Evaluated")


def read(subject: Subject) -> Values:
    facts = status_facts(subject.status)
    return {"facts": {title: text for title, text in facts.items() if text and title not in AT_THE_TOP}}
