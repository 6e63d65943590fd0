"""The values in a history's cells. Each reader raises ValueError with what the cell should be."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from webhook.policy.durations import parse_duration

LONGEST_SECONDS = 10 * 365 * 86_400
_LATEST_SECONDS = 1e11  # which Unix time reaches in the year 5138, or in milliseconds in 1973

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_IN_THOUSANDS = re.compile(r"[0-9]{1,3}([.,'\s][0-9]{3})+([.,][0-9]+)?")
_CLOCK = re.compile(r"(?:([0-9]+)-)?([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_TIME = r"(?:,?[ T]+([0-9]{1,2})(:[0-9:.,]+) ?([AP]M)? ?(.*))?"
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})" + _TIME)
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4})" + _TIME)
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905
_MONTH_NAMED = re.compile(rf"([0-9]{{1,2}})[- ]({'|'.join(_MONTHS)})[A-Z]*[- ]([0-9]{{4}})" + _TIME)
# A spreadsheet counts days from 1900. These are the years 2009 to 2036, with a time of day.
_SPREADSHEET_DAYS = re.compile(r"4[0-9]{4}([.,][0-9]+)?")
_TRUE, _FALSE = ("true", "yes", "y", "1"), ("false", "no", "n", "0")
_GPUS = re.compile(r"(?:^|,)gres/gpu(:[^=,]+)?=([^,]*)")


class Cells:
    """What a cell means can depend on the rest of its file."""

    def __init__(self, separator: str, moments: Sequence[str]) -> None:
        # Spreadsheets put semicolons between cells where a point groups thousands.
        self._group_marks = ",." if separator == ";" else ","
        self._has_dates = False
        self._day_first: set[bool] = set()
        days = [_SPREADSHEET_DAYS.fullmatch(text) for text in moments]
        self._has_days = all(days) and any(day and len(day[1] or "") > 4 for day in days)
        for text in map(str.upper, moments):
            if date := _YEAR_LAST.fullmatch(text):
                if int(date[1]) > 12 or date[2] == ".":
                    self._day_first.add(True)
                elif int(date[3]) > 12:
                    self._day_first.add(False)
            self._has_dates |= bool(date or _YEAR_FIRST.match(text) or _MONTH_NAMED.match(text))

    def number(self, text: str, wanted: str) -> float:
        if not _NUMBER.fullmatch(text):
            is_grouped = _IN_THOUSANDS.fullmatch(text)
            raise ValueError(
                f"should {'have no thousands separator' if is_grouped else 'be ' + wanted}"
            )
        if (grouped := _MAYBE_THOUSANDS.fullmatch(text)) and grouped[1] in self._group_marks:
            raise ValueError("may have decimals or thousands; save it with no thousands separator")
        return float(text.replace(",", "."))

    def whole(self, text: str, least: int = 0) -> int:
        wanted = f"a whole number from {least:,} to {2**31 - 1:,}"
        number = self.number(text, wanted)
        if not (number.is_integer() and least <= number < 2**31):
            raise ValueError(f"should be {wanted}")
        return int(number)

    def truth(self, text: str) -> bool:
        if text.lower() not in _TRUE + _FALSE:
            raise ValueError("should be true or false")
        return text.lower() in _TRUE

    def seconds(self, text: str, unit: int = 1) -> float:
        """`unit` is that of a plain number."""
        wanted = "seconds, D-HH:MM:SS, or a duration such as 1h30m"
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
            seconds += ((days * 24 + hours) * 60 + minutes) * 60
        elif text[-1:].isalpha():
            try:
                seconds = parse_duration(text.lower())
            except ValueError:
                raise ValueError(f"should be {wanted}") from None
        else:
            seconds = self.number(text, wanted) * unit
        if not 0 <= seconds <= LONGEST_SECONDS:
            raise ValueError("should be from 0 to ten years")
        return round(seconds, 3)

    def moment(self, text: str) -> float:
        """A date gives Unix time, and is in UTC unless it names its offset."""
        if self._has_dates:
            return round(self._date(text.upper()).timestamp(), 3)
        if self._has_days:
            raise ValueError("looks like a spreadsheet's count of days; format the column as dates")
        seconds = self.number(text, "seconds, or a date such as 2026-03-31T12:00:00")
        if abs(seconds) > _LATEST_SECONDS:
            raise ValueError("is too large for seconds; if it is in milliseconds, divide it")
        return round(seconds, 3)

    def gpus_in(self, tres: str) -> int:
        """Slurm lists the total, the count of each model, or both."""
        counts = {model: self.whole(count) for model, count in _GPUS.findall(tres.lower())}
        return counts.get("", sum(counts.values()))

    def _date(self, text: str) -> datetime:
        wrong = ValueError("should be a date such as 2026-03-31T12:00:00, as in other rows")
        if date := _YEAR_FIRST.fullmatch(text):
            year, month, day, hour, rest, half, zone = date.groups()
        elif date := _MONTH_NAMED.fullmatch(text):
            day, name, year, hour, rest, half, zone = date.groups()
            month = str(_MONTHS.index(name) + 1)
        elif date := _YEAR_LAST.fullmatch(text):
            if len(self._day_first) != 1:
                raise ValueError("may have the day or the month first; write it as YYYY-MM-DD")
            month, _, day, year, hour, rest, half, zone = date.groups()
            month, day = (day, month) if True in self._day_first else (month, day)
        else:
            raise wrong
        hours = int(hour or 0) % 12 + 12 * (half == "PM") if half else int(hour or 0)
        offset = (zone or "").removesuffix("UTC").strip()
        try:
            moment = datetime.fromisoformat(
                f"{year}-{month:0>2}-{day:0>2}T{hours:02}{rest or ''}{offset}"
            )
        except ValueError:
            raise wrong from None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
