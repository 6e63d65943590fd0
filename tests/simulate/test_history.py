"""A history gives the same jobs however it was saved, or an error that names the cause."""

import pytest

from webhook.errors import InputError
from webhook.simulate.history import History, Job, read_history

HEADER = "job_id,submission_time,duration,num_gpu"
CLEAN = f"{HEADER},team,priority,limit\n9,0,90,1,a,5,120\n10,0,3600,16,b,,\n11,1500,1.5,8,,-1,1h\n"
JOBS = [Job("9", 0, 90, 1, "a", 5, 120), Job("10", 0, 3600, 16, "b")]
JOBS += [Job("11", 1500, 1.5, 8, "default", -1, 3600)]
NOON = 1_774_958_400  # on 31 March 2026


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "jobs.csv").write_bytes(text.encode(encoding))
        return read_history(tmp_path / "jobs.csv")

    return read


def unsorted(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


def quoted(text):
    return "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines())


SAVED = {
    "clean": CLEAN,
    "unsorted": unsorted(CLEAN),
    "upper case": CLEAN.upper(),
    "headings in words": CLEAN.replace(HEADER, "Job ID,Submission Time,Duration,Num GPUs"),
    "units in headings": CLEAN.replace("duration", "Duration (s)"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": quoted(CLEAN),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "a title": f"Jobs, March\n\n{CLEAN}",
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "joined files": CLEAN.replace("\n11,", f"\n{CLEAN.splitlines()[0]}\n11,"),
    "another column": CLEAN.replace("\n", ",note\n"),
    "short rows": CLEAN.replace(",,\n", "\n"),
    "counts as decimals": CLEAN.replace(",16,", ",16.0,"),
    "clock times": CLEAN.replace(",3600,", ",1:00:00,").replace(",90,", ",1m30s,"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_it_reads_alike_however_it_was_saved(read, text):
    assert read(text) == History(JOBS, {})


def test_a_row_of_totals_is_no_job(read):
    assert read(f"{CLEAN}Total,1500,3691.5,25") == History(JOBS, {"totals": 1})


def test_it_reads_what_powershell_writes(read):
    assert read(CLEAN, "utf-16").jobs == JOBS


@pytest.mark.parametrize(
    "date",
    [
        "2026-03-31T12:00:00",
        "2026-03-31 12:00:00.000",
        "2026-03-31T14:00:00+02:00",
        "2026-03-31t12:00:00z",
        "2026-03-31 12:00:00 UTC",
        "2026/3/31 12:00",
        "31 Mar 2026 12:00:00",
        "31.03.2026 12:00",
        "31/03/2026 12:00",
        "3/31/2026 12:00:00 PM",
    ],
)
def test_a_date_is_unix_time(read, date):
    assert read(f"{HEADER}\na,{date},1,1").jobs[0].submitted == NOON


def test_one_date_settles_whether_all_have_the_day_first(read):
    jobs = read(f"{HEADER}\na,01/04/2026 12:00,1,1\nb,31/03/2026 12:00,1,1").jobs
    assert [job.submitted for job in jobs] == [NOON, NOON + 86_400]


def test_phillys_jobs_are_numbered_in_order_of_submission(read):
    rows = "2026-03-31 12:00:05,66.0,2,132.0,11cb48\n2026-03-31 12:00:00,9.0,1,9.0,6214e9"
    assert read(f"timestamp,duration,num_gpus,gpu_time,cluster\n{rows}").jobs == [
        Job("1", NOON, 9, 1, "6214e9"),
        Job("2", NOON + 5, 66, 2, "11cb48"),
    ]


def test_sacct_gives_the_jobs_that_ran_with_gpus(read):
    history = read(
        "JobID|JobName|Account|Priority|Submit|Elapsed|Timelimit|AllocTRES\n"
        '7|"a|ml|91|2026-03-31T12:00:00|1-01:00:00|2-00:00:00|cpu=8,gres/gpu:h100=16,gres/gpu=16\n'
        "7.batch|batch|ml||2026-03-31T12:00:00|1-01:00:00||cpu=8,gres/gpu=8\n"
        "8_1|b|ml|5|2026-03-31T12:00:01|02:03|UNLIMITED|gres/gpu:a=1,gres/gpu:b=2,gres/gpumem=9G\n"
        "9|c|ml|5|2026-03-31T12:00:02|00:10:00|01:00:00|cpu=1\n"
        "10|d|ml|5|2026-03-31T12:00:03|00:00:00|01:00:00|\n"
    )
    assert history.jobs == [
        Job("7", NOON, 90_000, 16, "ml", 0, 172_800),
        Job("8_1", NOON + 1, 123, 3, "ml"),
    ]
    assert history.left_out == {
        "job steps": 1,
        "jobs that never started": 1,
        "jobs without a GPU": 1,
    }


def test_sacct_may_give_both_ends_and_a_limit_in_minutes(read):
    at = "2026-03-31T12:00:00"
    history = read(
        "JobIDRaw|Submit|Start|End|TimelimitRaw|ReqTRES\n"
        f"1|{at}|2026-03-31T13:00:00|2026-03-31T13:00:30|2|gres/gpu=1\n"
        f"2|{at}|{at}|Unknown|2|gres/gpu=1\n"
        f"3|{at}|None|{at}|2|gres/gpu=1\n"
    )
    assert history.jobs == [Job("1", NOON, 30, 1, limit=120)]
    assert history.left_out == {"jobs that have not ended": 1, "jobs that never started": 1}


def test_a_job_arrives_when_it_became_eligible(read):
    at = "2026-03-31T12:00:00"
    history = read(
        "JobID|Submit|Eligible|Elapsed|AllocTRES\n"
        f"1|{at}|2026-03-31T13:00:00|01:00:00|gres/gpu=8\n"
        f"2|{at}|{at}|01:00:00|gres/gpu=8\n"
        f"3|{at}|Unknown|01:00:00|gres/gpu=8\n"
        f"4|{at}|2026-03-31T11:00:00|01:00:00|gres/gpu=8\n"
        f"5|{at}|Unknown|00:00:00|\n"
    )
    arrivals = [(job.id, job.submitted - NOON) for job in history.jobs]
    assert arrivals == [("2", 0), ("3", 0), ("4", 0), ("1", 3600)]
    assert history.assumptions == (
        "Jobs that arrive when they became eligible, after submission: 1.",
    )


@pytest.mark.parametrize(("column", "is_said"), [("Submit", True), ("Eligible", False)])
def test_sacct_without_eligible_is_said_to_count_dependencies_as_waits(read, column, is_said):
    history = read(f"{column}|Elapsed|AllocTRES\n2026-03-31T12:00:00|00:01:00|gres/gpu=1\n")
    assert history.jobs == [Job("1", NOON, 60, 1)]
    assert ("no Eligible column" in "".join(history.assumptions)) == is_said


def test_a_job_that_was_cancelled_in_the_queue_waits_for_nothing(read):
    at = "2026-03-31T12:00:00"
    history = read(f"Submit|Elapsed|ReqTRES\n{at}|00:00:00|gres/gpu=64\n{at}|00:00:09|gres/gpu=1")
    assert history.jobs == [Job("1", NOON, 9, 1)]
    assert history.left_out == {"jobs that never started": 1}


def test_a_job_does_not_run_while_it_is_suspended(read):
    at, end = "2026-03-31T12:00:00", "2026-03-31T15:00:00"
    history = read(f"Submit|Start|End|Suspended|AllocTRES\n{at}|{at}|{end}|02:00:00|gres/gpu=1")
    assert history.jobs[0].seconds == 3600


def test_a_job_is_movable_or_not_or_leaves_it_to_the_policies(read):
    rows = (f"{n},0,1,1,{cell}" for n, cell in enumerate(["TRUE", "yes", "1", "False", "0", ""]))
    jobs = read("\n".join([f"{HEADER},movable", *rows])).jobs
    assert [job.movable for job in jobs] == [True, True, True, False, False, None]
    with pytest.raises(InputError, match=":2: movable 'maybe' should be true or false"):
        read(f"{HEADER},movable\na,0,1,1,maybe")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,0,1,1\n\nb,0,soon,1", ":4: duration 'soon' should be seconds"),
        ("a,0,-1,1", ":2: duration '-1' should be from 0 to ten years"),
        ("a,0,nan,1", ":2: duration 'nan' should be seconds"),
        ("a,0,,1", ":2: duration '' should be seconds"),
        ("a,0,10:30,1", ":2: duration '10:30' should be seconds"),
        ('a,0,"1,500",1', ":2: duration '1,500' may have decimals or thousands"),
        ("a,0,1 500,1", ":2: duration '1 500' should have no thousands separator"),
        ("a,46112.50139,1,1", ":2: submission_time '46112.50139' looks like a spreadsheet's"),
        ("a,0,1,0.5", ":2: num_gpu '0.5' should be a whole number"),
        ("a,0,1", ":2: has 3 cells, where the header has 4"),
        ("a,0,1,5,1", ":2: has 5 cells, where the header has 4"),
        (",0,1,1", ":2: job_id is empty"),
        ('a,0,1,"1\nb,0,1,1', ":2: has a quotation mark that is never closed"),
        ("a,1774958400000,1,1", ":2: submission_time '1774958400000' is too large for seconds"),
        (
            "a,01/02/2026,1,1",
            ":2: submission_time '01/02/2026' may have the day or the month first",
        ),
        ("a,2026-02-30,1,1", ":2: submission_time '2026-02-30' should be a date"),
        ("a,2026-02-03,1,1\nb,5,1,1", ":3: submission_time '5' should be a date"),
        ("a,0,1,0", ": has no job that ran with a GPU"),
    ],
)
def test_a_bad_row_is_named(read, rows, message):
    with pytest.raises(InputError, match=f"jobs.csv{message}"):
        read(f"{HEADER}\n{rows}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "is empty"),
        ("job_id,submission_time,num_gpu\n", "has no column duration"),
        (f"{HEADER},Duration\n", "has two columns 'duration'"),
        ("submit,duration (fortnights),gpus\n", "has no column duration"),
    ],
)
def test_a_bad_header_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_limit_factor_leaves_stated_limits_alone(read):
    jobs = read(f"{CLEAN}12,1600,0,1\n13,1700,1.1,1").with_limits(2).jobs
    assert [job.limit for job in jobs] == [120, 7200, 3600, 1, 3]


def test_a_team_is_the_same_however_its_accents_are_encoded(read):
    jobs = read(f"{HEADER},team\n1,0,9,1,caf\u00e9\n2,0,9,1,Cafe\u0301\n").jobs
    assert [job.team for job in jobs] == ["caf\u00e9"] * 2
