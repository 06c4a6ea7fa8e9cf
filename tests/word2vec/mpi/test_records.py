import json


def test_the_ranks_share_a_file_of_records(mpi):
    texts = ["a b\nc a", None] * 50
    (mpi.directory / "c").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    flags = "-train c -field text -save-vocab vocab -output vectors -size 4 -iter 1 -sample 0"
    job = mpi.train(2, *flags.split())
    assert job.returncode == 0, job.stderr
    assert (mpi.directory / "vocab").read_text() == "</s> 100\na 100\nb 50\nc 50\n"
    assert job.stderr.count("Skipped 50 of 100 records") == 1
