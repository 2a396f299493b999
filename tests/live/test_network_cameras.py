"""The protocols of real network cameras, from small servers on loopback. Each stream is joined between key frames."""

import base64
import io
import itertools
import socket
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import numpy as np
import pytest

import facetrail
from facetrail.errors import FacetrailError

RATE = 30
H264 = {"preset": "ultrafast", "tune": "zerolatency", "g": "15"}
SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track1\r\n"
pytestmark = pytest.mark.filterwarnings("error::av.UnusedOptionWarning")


@contextmanager
def serving(serve):
    """Yields the address of a server that calls `serve(reading, writing)` for each connection."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                serve(self.rfile, self.wfile)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def paced(items, rate=RATE):
    start = time.monotonic()
    for index, item in enumerate(items):
        time.sleep(max(0, start + index / rate - time.monotonic()))
        yield item


def stamped(clip, count):
    for index, frame in zip(range(count), itertools.cycle(clip[:10])):
        frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, RATE), 0
        yield frame


def encoded(clip, codec, pixel_format, options):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = clip[0].width, clip[0].height, pixel_format
    encoder.time_base, encoder.options = Fraction(1, RATE), options
    return [bytes(packet) for frame in stamped(clip, 90) for packet in encoder.encode(frame)]


def read_request(reading):
    lines = [line.decode().strip() for line in itertools.takewhile(bytes.strip, reading)]
    return (lines[0].split()[0], dict(line.split(": ", 1) for line in lines[1:])) if lines else (None, {})


def rtsp_camera(clip):
    pictures = encoded(clip, "libx264", "yuv420p", H264)[5:]
    replies = {
        "OPTIONS": "\r\n",
        "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n\r\n{SDP}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
        "PLAY": "Session: 1\r\n\r\n",
    }

    def serve(reading, writing):
        method, numbers = "", itertools.count()
        while method != "PLAY":
            method, headers = read_request(reading)
            if method is None:
                return
            if headers.get("Authorization") == "Basic " + base64.b64encode(b"admin:hunter2").decode():
                status, rest = "200 OK", replies[method]
            else:
                status, rest = "401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"\r\n\r\n'
            writing.write(f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{rest}".encode())
        for index, picture in enumerate(paced(pictures)):
            units = [unit.rstrip(b"\0") for unit in picture.split(b"\0\0\1")[1:]]
            for unit in units:
                marker = 128 * (unit is units[-1])
                packet = struct.pack(">BBHII", 128, 96 + marker, next(numbers), index * 90_000 // RATE, 1) + unit
                writing.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)

    return serve


def transport_stream(clip):
    """With sound, in a piece for each frame."""
    with av.open(file := io.BytesIO(), "w", "mpegts", options={"flush_packets": "1"}) as output:
        sound = output.add_stream("mp2", 48_000, layout="mono")
        video = output.add_stream("libx264", RATE, H264, width=clip[0].width, height=clip[0].height)
        ends = []
        for index, frame in enumerate(stamped(clip, 150)):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1600), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts, silence.time_base = 48_000, 1600 * index, Fraction(1, 48_000)
            output.mux(sound.encode(silence) + video.encode(frame))
            ends.append(file.tell())
    return [file.getvalue()[start:end] for start, end in itertools.pairwise(ends)][4:]


def first_frames(url, model, count=8):
    with facetrail.live(url, model) as session:
        frames = list(itertools.islice(session, count))
    assert all(frame.picture.size == (320, 240) and frame.faces for frame in frames)
    return frames


def assert_timed_by_the_sender(frames):
    assert [frame.time for frame in frames] == pytest.approx([frame.index / RATE for frame in frames], abs=1e-3)


def test_rtsp_with_a_password(clip, model):
    with serving(rtsp_camera(clip)) as address:
        assert_timed_by_the_sender(first_frames(f"rtsp://admin:hunter2@{address}/main", model))
        with pytest.raises(FacetrailError, match=f"^rtsp://{address}: access is denied"):
            first_frames(f"rtsp://admin:wrong@{address}/main", model)


def test_mjpeg_over_http_is_timed_by_its_arrival(clip, model):
    pictures, sent = encoded(clip, "mjpeg", "yuvj420p", {}), []

    def serve(reading, writing):
        read_request(reading)
        writing.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
        for picture in paced(pictures, 5):
            sent.append(time.monotonic())
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(picture)}\r\n\r\n"
            writing.write(header.encode() + picture + b"\r\n")

    with serving(serve) as address:
        first, *_, last = first_frames(f"http://{address}/video", model)
    assert first.time == 0
    assert last.time == pytest.approx(sent[last.index] - sent[0], rel=0.4)


def test_mpeg_ts_over_tcp(clip, model):
    pieces = transport_stream(clip)
    with serving(lambda _, writing: writing.writelines(paced(pieces))) as address:
        assert_timed_by_the_sender(first_frames(f"tcp://{address}", model))


def test_mpeg_ts_over_udp(clip, model):
    pieces, done = transport_stream(clip), threading.Event()
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        host, port = free.getsockname()

    def send():
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for piece in itertools.takewhile(lambda _: not done.is_set(), paced(itertools.cycle(pieces))):
                for start in range(0, len(piece), 7 * 188):
                    sender.sendto(piece[start : start + 7 * 188], (host, port))

    threading.Thread(target=send, daemon=True).start()
    try:
        first_frames(f"udp://{host}:{port}?localaddr={host}", model)
    finally:
        done.set()
