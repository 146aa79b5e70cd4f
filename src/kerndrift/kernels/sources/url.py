"""A download with its checksum: `https://example.org/bzImage#sha256=HEX`."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from kerndrift.host import cache, digests
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel

from .. import Options, archives, store
from . import _packages, split_checksum

_TIMEOUT_SECONDS = 30


def resolve(name: str, options: Options) -> list[Kernel]:
    url, checksum = split_checksum(name.removeprefix("url:"))
    if not re.match(r"(https?|file)://", url):
        raise InputError(f"cannot download {url}: only https, http and file URLs are supported.")
    if checksum is None:
        raise InputError(
            f"the URL {url} has no checksum. Append #sha256= and what sha256sum prints for it."
        )
    unpacked = store.recall(checksum)
    if unpacked and options.machine and not store.has_modules_of(unpacked, checksum):
        unpacked = None
    try:
        kernel = store.find(checksum) or unpacked or _fetch(url, checksum, options)
    except InputError:
        adopted = store.recall(checksum, or_adopted=True)
        if not (adopted and store.is_adopted(adopted)):
            raise
        kernel = adopted
    return [structs.replace(kernel, name=name, pinned=f"{url}#sha256={checksum}", origin=url)]


def _fetch(url: str, checksum: str, options: Options) -> Kernel:
    if options.offline and not url.startswith("file:"):
        raise InputError(f"{url} is not cached. Go online to download it.")
    options.say(f"Downloading {url}")
    with cache.scratch() as work:
        path = work / "download"
        _download(url, path)
        if (actual := digests.of_file(path)) != checksum:
            raise InputError(
                f"{url} has the checksum {actual}, not {checksum}. Nothing was kept. "
                "Check the URL and the checksum with whoever published them."
            )
        is_package = archives.is_package(path)
        kernel = _packages.add([path], url) if is_package else store.add(path, label=url)
        if options.machine and is_package:
            _packages.add_modules(kernel, [path], url, checksum)
    if kernel.sha256 != checksum:
        store.remember(checksum, kernel)
    return kernel


def _download(url: str, path: Path) -> None:
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.parse import quote
    from urllib.request import urlopen

    from ..image import LARGEST

    # A generator, so that a failure to write is not taken for a failure of the network.
    def chunks() -> Iterator[bytes]:
        received = 0
        try:
            with urlopen(quote(url, safe="%/:?&=@+,;~[]"), timeout=_TIMEOUT_SECONDS) as response:
                expected = int(response.headers.get("Content-Length", 0))
                while max(expected, received) <= LARGEST and (chunk := response.read(1 << 20)):
                    received += len(chunk)
                    yield chunk
        except (HTTPException, OSError, ValueError) as error:
            reason = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
            raise InputError(
                f"cannot download {url}: {reason}. Check the URL and the network."
            ) from error
        if max(expected, received) > LARGEST:
            raise InputError(
                f"{url} is too large, over the limit of {LARGEST >> 20} MiB. Name the kernel's "
                "image or package alone."
            )
        if received < expected:
            raise InputError(
                f"the download of {url} was truncated at {received} of {expected} bytes. "
                "Nothing was kept. Try again."
            )

    with path.open("wb") as stream:
        stream.writelines(chunks())
