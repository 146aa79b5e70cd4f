"""From a kernel's name to an image in the cache: fetched, unpacked or built."""
