import signal

import pytest

from raypipe.interrupts import interrupt_main, interruptible


def test_a_command_that_ignores_ctrl_c_can_still_be_stopped_from_within():
    before = signal.signal(signal.SIGINT, signal.SIG_IGN), signal.getsignal(signal.SIGTERM)
    try:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr("threading.Timer.start", lambda _: None)  # it would end the tests
            with interruptible():
                interrupt_main()
    finally:
        signal.signal(signal.SIGINT, before[0])
        signal.signal(signal.SIGTERM, before[1])
    assert stopped.value.code == 128 + signal.SIGTERM
