"""What a failed command must look like."""


def assert_refused(result, *phrases, status=1):
    """It printed no data and one message, which holds all the phrases."""
    assert result.returncode == status, result.stderr
    assert not result.stdout
    message, *rest = result.stderr.splitlines()
    assert message.startswith(("profd: ", "profctl: "))
    assert [line.split()[0] for line in rest] == (["Try"] if status == 2 else []), result.stderr
    for phrase in phrases:
        assert str(phrase) in message
