# Targets: cpu (the default; service and trainers) and gpu (trainers only).
FROM python:3.11.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
RUN python -m venv /opt/venv

FROM base AS source
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY idfree idfree
COPY model model
COPY service service
COPY training training

FROM base AS cpu-torch
COPY requirements.lock .
# PyPI's torch brings gigabytes of CUDA libraries.
RUN pip install --constraint requirements.lock --no-deps --index-url https://download.pytorch.org/whl/cpu torch

FROM source AS cpu-build
COPY --from=cpu-torch /opt/venv /opt/venv
RUN pip install --constraint requirements.lock .

FROM source AS gpu-build
RUN pip install --constraint requirements.lock .
# The two install the same files and declare no conflict.
RUN pip uninstall --yes faiss-cpu && pip install --constraint requirements.lock faiss-gpu==1.15.1

FROM base AS runtime
# New volumes take their owner from these folders.
RUN useradd --uid 1000 --create-home idfree && install -d -o idfree /models /cache /backups
COPY docker/first_model.py /opt/idfree/
ENV IDFREE_MODELS=/models XDG_CACHE_HOME=/cache NUMBA_CACHE_DIR=/cache/numba PYTHONUNBUFFERED=1
USER 1000
WORKDIR /home/idfree
EXPOSE 8000
CMD ["idfree", "serve", "--host", "0.0.0.0"]

FROM runtime AS gpu
COPY --from=gpu-build /opt/venv /opt/venv

FROM runtime AS cpu
COPY --from=cpu-build /opt/venv /opt/venv
