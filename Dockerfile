# `stubble proxy`, for a Redis store. docs/deployment.md says how to run it.
FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir "/source[proxy,redis]"
USER nobody
EXPOSE 8787
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8787'); c.request('GET', '/stubble/health'); assert c.getresponse().status == 200"]
# With no shell in between, SIGTERM reaches the proxy.
ENTRYPOINT ["stubble", "proxy", "--host", "0.0.0.0"]
