# Two images from one file. `base` has no PyTorch; `pomegranate` adds it, for queries and fits.
FROM python:3.12-slim AS installed
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1 \
    PELLUCID_HOME=/var/lib/pellucid NUMBA_CACHE_DIR=/var/cache/numba MPLCONFIGDIR=/tmp/matplotlib
RUN useradd --uid 10001 --create-home pellucid \
    && install -d -o pellucid /var/lib/pellucid /var/cache/numba /data
RUN --mount=target=/source pip install /source

FROM installed AS base
USER 10001
# numba keeps kernels by CPU model. On another, a service compiles them again before it is ready.
RUN python -m pellucid_services vision --warm-up
CMD ["python", "-m", "pellucid_services", "vision"]

FROM installed AS pomegranate
# Name PyTorch's index of CPU builds here to save several gigabytes.
ARG PIP_EXTRA_INDEX_URL
RUN --mount=target=/source pip install "/source[pomegranate]"
USER 10001
RUN python -m pellucid_services query --warm-up
CMD ["python", "-m", "pellucid_services", "query"]
