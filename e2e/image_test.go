package e2e

import (
	"debug/elf"
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// TestImage needs no registry: the builder's base is an image made here, into
// which this machine's Go and its caches are mounted.
func TestImage(t *testing.T) {
	t.Parallel()
	program, err := sandbox.FindProgram("buildah")
	require(t, err)
	if os.Geteuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("building the image needs root")
		}
		skip(t, "building the image needs root")
	}
	dir := t.TempDir()
	engine := []string{"--root", filepath.Join(dir, "root"), "--runroot", filepath.Join(dir, "run"), "--storage-driver", "vfs"}
	env := []string{"BUILDAH_ISOLATION=chroot"}
	buildah := func(args ...string) string {
		t.Helper()
		out, err := run(t, env, "buildah", append(engine, args...)...)
		require(t, err)
		return strings.TrimSpace(out)
	}

	base := buildah("from", "scratch")
	libraries := regexp.MustCompile(`/\S+`).FindAllString(mustRun(t, "ldd", "/bin/sh"), -1)
	for _, file := range append(libraries, "/bin/sh", "/etc/ssl/certs/ca-certificates.crt") {
		actual, err := filepath.EvalSymlinks(file)
		require(t, err)
		buildah("copy", base, actual, file)
	}
	writeFiles(t, dir, files{"tmp/.keep": ""})
	buildah("copy", base, filepath.Join(dir, "tmp"), "/tmp")
	buildah("config", "--env", "PATH=/GOROOT/bin", "--env", "GOCACHE=/GOCACHE", "--env", "GOMODCACHE=/GOMODCACHE", "--env", "GOPROXY=off", base)
	buildah("commit", base, "localhost/builder")
	// Building these from source takes many minutes.
	tools := buildah("from", "scratch")
	for _, name := range []string{"sops", "helm"} {
		file, err := sandbox.FindProgram(name)
		require(t, err)
		file, err = filepath.EvalSymlinks(file)
		require(t, err)
		buildah("copy", tools, file, "/usr/local/bin/"+name)
	}
	buildah("commit", tools, "localhost/tools")
	// buildah 1.28 does not set BUILDPLATFORM by itself.
	flags := "--pull-never --build-arg BUILDER_IMAGE=localhost/builder --build-arg TOOLS_IMAGE=localhost/tools --build-arg BUILDPLATFORM=linux/" + runtime.GOARCH
	for _, variable := range []string{"GOROOT", "GOCACHE", "GOMODCACHE"} {
		flags += " --volume " + strings.TrimSpace(mustRun(t, "go", "env", variable)) + ":/" + variable
	}
	mustRun(t, "go", "mod", "download")

	// Compiling everything again for the other architecture takes minutes.
	for arch := range strings.FieldsSeq(runtime.GOARCH + " " + os.Getenv("TRUEUP_IMAGE_ARCH")) {
		_, err := run(t, env, "make", "image", "ENGINE="+program+" "+strings.Join(engine, " "), "IMAGE=localhost/trueup:"+arch, "VERSION=1.2.3",
			"IMAGEFLAGS="+flags+" --platform linux/"+arch)
		require(t, err)
		root := buildah("mount", buildah("from", "--pull-never", "--platform", "linux/"+arch, "--name", arch, "localhost/trueup:"+arch))
		built, err := elf.Open(filepath.Join(root, "usr/local/bin/trueup"))
		require(t, err)
		if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch]; built.Machine != want || built.Section(".interp") != nil {
			t.Errorf("the binary for %s is for %s, or is not static", arch, built.Machine)
		}
		require(t, built.Close())
		if info, err := os.Stat(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")); err != nil || info.Size() == 0 {
			t.Errorf("the image has no CA certificates: %v", err)
		}
	}

	container := runtime.GOARCH
	expectText(t, buildah("inspect", "--format", "{{.OCIv1.Config.User}} {{.OCIv1.Config.Entrypoint}} {{.OCIv1.Config.Cmd}}", container), "65532:65532 [trueup] [run]")
	expectText(t, buildah("run", container, "trueup", "version"), "trueup 1.2.3 ")
	repository := filepath.Join(dir, "repository")
	writeFiles(t, repository, merged(web("1"), files{"app/kustomization.yaml": "{namePrefix: prod-, resources: [web.yaml]}", "private/c.yaml": configMap("c", "")}))
	expectText(t, buildah("run", "--volume", repository+":/repository:ro", container, "trueup", "render", "/repository/app"), "name: prod-web")
	example := filepath.Join(dir, "example")
	require(t, os.CopyFS(example, os.DirFS(filepath.Join(sandbox.FindProjectRoot(), "examples"))))
	// Unlike the Dockerfile's own builds, this machine's sops and helm may need the loader and the C library.
	render := []string{"run", "--volume", example + ":/example:ro"}
	for _, file := range libraries {
		render = append(render, "--volume", file+":"+file+":ro")
	}
	expectText(t, buildah(append(render, container, "trueup", "render", "--config", "/example/trueup.yaml", "--show-secrets", "/example")...),
		"kind: LimitRange", base64.StdEncoding.EncodeToString([]byte("not-a-real-key")))

	require(t, os.Chmod(filepath.Join(repository, "private/c.yaml"), 0o600))
	_, err = run(t, env, "buildah", append(engine, "run", "--volume", repository+":/repository:ro", container, "trueup", "render", "/repository/private")...)
	if err == nil || !strings.Contains(err.Error(), "permission denied") {
		t.Errorf("the image's user can read a file that only root may: %v", err)
	}
}
