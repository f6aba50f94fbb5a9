import signal
import threading
import time

from edge_perception.system.loop import Loop


def test_the_loop_stops_after_a_signal_whose_handler_outlasts_its_wait():
    loop, stop, rescued = Loop(), threading.Event(), threading.Event()

    def slow_handler(*_):
        time.sleep(0.3)
        stop.set()

    interrupt = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    rescue = threading.Timer(20, loop.post, [rescued.set])
    usual = signal.signal(signal.SIGUSR1, slow_handler)
    try:
        loop.post(interrupt.start)
        rescue.start()
        loop.run(stop)
    finally:
        rescue.cancel()
        signal.signal(signal.SIGUSR1, usual)
    assert not rescued.is_set()
