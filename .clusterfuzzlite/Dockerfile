FROM gcr.io/oss-fuzz-base/base-builder-rust
RUN apt-get update && apt-get install -y --no-install-recommends cmake libclang-dev pkg-config
COPY . $SRC/understudy
COPY .clusterfuzzlite/build.sh $SRC/
WORKDIR $SRC/understudy
