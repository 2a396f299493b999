"""Network streams, and how to name one without its password."""

import re

import av
from av.container import InputContainer

from facetrail.errors import FacetrailError

# Frames read while FFmpeg probes a stream would all come late. `fflags=nobuffer` is no cure: it throws them away.
QUICK_START = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
# No "file": a playlist from the network must not read this machine's files.
PROTOCOLS = "tcp,udp,rtp,srtp,tls,http,https,httpproxy,rtmp,rtmps,srt,crypto"
_URL = re.compile(r"(\w+)://")
_PLAIN_URL = re.compile(r"(\w+://)(?:[^/?#]*@)?([\w.\-]+(?::\d+)?|\[[\da-fA-F:]+\](?::\d+)?)(?:[/?#][^@]*)?")


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def public_name(source: str) -> str:
    """Only the scheme, host and port of a URL: cameras take passwords before the host, in the path and in the query."""
    if plain := _PLAIN_URL.fullmatch(source):
        return plain[1] + plain[2]
    if url := _URL.match(source):
        return f"{url[0]}..."
    return "the source" if re.search(r"[@=]", source) else source  # perhaps a mistyped URL


def open_stream(url: str, open_timeout: float, read_timeout: float) -> InputContainer:
    """Raises FacetrailError for what waiting will not cure, and ConnectionError otherwise. Neither holds the URL."""
    options = {"protocol_whitelist": PROTOCOLS}
    if url.startswith("rtsp"):
        options |= {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
    # A stream that is joined midway, as over UDP, has to be read until it describes itself.
    options |= QUICK_START if url.startswith(("tcp:", "rtsp")) else {"analyzeduration": "500000"}
    try:
        return av.open(url, options=options, timeout=(open_timeout, read_timeout))
    except av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError:
        problem = "access is denied: check the user name and the password"
    except av.error.HTTPNotFoundError:
        problem = "the server has no such stream: check the URL's path"
    except av.error.ProtocolNotFoundError, av.error.ArgumentError:
        problem = "not a stream's URL; one looks like rtsp://HOST/PATH or tcp://HOST:PORT"
    except av.FFmpegError as error:
        raise ConnectionError(describe(error)) from None
    raise FacetrailError(f"{public_name(url)}: {problem}")


def describe(error: av.FFmpegError) -> str:
    """The cause alone: the error's own text includes the URL."""
    return "no data" if isinstance(error, av.error.ExitError) else str(error.strerror).lower()
