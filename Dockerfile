FROM python:3.15-slim AS build

# Empty: PyPI's torch, which brings CUDA 13. For older drivers and cards, .../whl/cu126.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /src

# torch has a layer of its own, so that a change to the code does not fetch it again.
COPY constraints.txt ./
RUN python -m venv /opt/fairrec \
    && /opt/fairrec/bin/pip install --no-cache-dir --constraint constraints.txt \
        ${TORCH_INDEX:+--no-deps --index-url "$TORCH_INDEX"} torch

COPY pyproject.toml README.md ./
COPY fairrec fairrec
COPY app app
COPY worker worker
RUN /opt/fairrec/bin/pip wheel --no-cache-dir --no-deps --wheel-dir dist . \
    && /opt/fairrec/bin/pip install --no-cache-dir --constraint constraints.txt \
        "$(echo dist/*.whl)[s3]"


FROM python:3.15-slim

RUN useradd --uid 10001 --create-home fairrec \
    && install --directory --owner fairrec --mode 700 /data
COPY --from=build /opt/fairrec /opt/fairrec
ENV PATH=/opt/fairrec/bin:$PATH FAIRREC_HOME=/data
USER 10001
WORKDIR /home/fairrec
EXPOSE 8000
CMD ["fairrec", "serve", "--host", "0.0.0.0", "--port", "8000"]
