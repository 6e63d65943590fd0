# Any image with Python 3.11 or newer as `python`, and its venv module.
ARG BASE=python:3.11-slim

FROM $BASE AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/closeranks \
 && /opt/closeranks/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM $BASE
# The base has no bytecode for the standard library, and our user can't write any.
RUN python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/closeranks /opt/closeranks
ENV PATH=/opt/closeranks/bin:$PATH
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["closeranks"]
CMD ["--help"]
