# A tag such as v0.2.0 gives binaries with checksums, the image and the chart, in a draft release.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Compare the tag with the crate's version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo test --locked

  binary:
    needs: check
    strategy:
      matrix:
        include:
          # An older runner gives a binary that needs an older glibc.
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15-intel, platform: darwin-amd64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --profile dist --locked --bin kubemeld
      - name: Pack the binary
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          target/dist/kubemeld --version
          cp target/dist/kubemeld .
          tar -czf "kubemeld-$GITHUB_REF_NAME-$PLATFORM.tar.gz" kubemeld LICENSE README.md
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: kubemeld-*.tar.gz

  image:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      REGISTRY: ${{ vars.IMAGE_REGISTRY }}
      TOKEN: ${{ secrets.IMAGE_REGISTRY_TOKEN || github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and push one architecture
        run: |
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker build --file deploy/Containerfile --tag "$image" .
          docker push "$image"

  publish:
    needs: [binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ vars.IMAGE_REGISTRY }}
      TOKEN: ${{ secrets.IMAGE_REGISTRY_TOKEN || github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: assets
          merge-multiple: true
      - name: Join the images, and pack the chart for them
        run: |
          version="${GITHUB_REF_NAME#v}"
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:$version"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          sed --in-place "s|^image: .*|image: $image|" deploy/chart/values.yaml
          helm package deploy/chart --version "$version" --app-version "$version" --destination assets
      - name: Draft the release
        working-directory: assets
        run: |
          sha256sum kubemeld-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *
