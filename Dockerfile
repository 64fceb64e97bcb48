FROM python:3.11-slim

RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home knowwhen && install -d -o knowwhen /log

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[serve]"

USER knowwhen
# The encoder goes into the image, so that a container starts without a network.
RUN python -c "from knowwhen.calibrators import DEFAULT_ENCODER, encoder; encoder.Encoder(DEFAULT_ENCODER)"

EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["knowwhen", "serve", "/calibrator", "--host", "0.0.0.0"]
