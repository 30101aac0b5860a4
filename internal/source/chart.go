package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"github.com/trueup-dev/trueup/internal/redact"
)

// Chart is a chart in an HTTP repository or an OCI registry.
type Chart struct {
	Repo, Name string
	// Version may be a range, or empty for the newest. Devel lets that be a pre-release.
	Version string
	Devel   bool
}

// IsPinned reports whether the chart can only ever be one archive.
func (c Chart) IsPinned() bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(c.Version, "v"))
	return err == nil
}

// FetchChart returns a chart's archive. A pinned one is fetched once.
func (r *Remotes) FetchChart(ctx context.Context, chart Chart) (archive []byte, err error) {
	repo, err := url.Parse(strings.TrimSuffix(chart.Repo, "/") + "/")
	if err != nil {
		return nil, errors.New("its repo is not a URL; correct it")
	}
	if _, err := r.checkHost(repo); err != nil {
		return nil, err
	}
	// The digest in front tells a damaged file.
	file := r.getCacheDirectory("chart", chart.Repo, chart.Name, chart.Version)
	if stored, _ := os.ReadFile(file); len(stored) > sha256.Size && [sha256.Size]byte(stored) == sha256.Sum256(stored[sha256.Size:]) { //nolint:gosec // The name is a digest.
		return stored[sha256.Size:], nil
	}
	if repo.Scheme == "oci" {
		archive, err = r.pull(ctx, chart)
	} else {
		archive, err = r.download(ctx, repo, chart)
	}
	if digest := sha256.Sum256(archive); err == nil && chart.IsPinned() && os.MkdirAll(r.options.CacheDir, 0o700) == nil {
		// Without a cache it is only slower.
		_ = os.WriteFile(file, append(digest[:], archive...), 0o600)
	}
	return archive, err
}

// download reads the index itself, as that may point anywhere, and helm would follow.
func (r *Remotes) download(ctx context.Context, repo *url.URL, chart Chart) ([]byte, error) {
	text, err := r.FetchFile(ctx, repo.JoinPath("index.yaml").String())
	if err != nil {
		return nil, fmt.Errorf("get the repository's index: %w", err)
	}
	type entry struct {
		Version, Digest string
		URLs            []string
	}
	var index struct{ Entries map[string][]entry }
	if yaml.Unmarshal(text, &index) != nil {
		return nil, errors.New("the repository's index.yaml is not one; check its repo")
	}
	wanted, err := semver.NewConstraint(cmp.Or(chart.Version, map[bool]string{true: ">0.0.0-0", false: "*"}[chart.Devel]))
	if err != nil {
		return nil, fmt.Errorf("%q is not a version; write it like 1.2.3", chart.Version)
	}
	var best entry
	var highest *semver.Version
	for _, e := range index.Entries[chart.Name] {
		version, err := semver.NewVersion(e.Version)
		if err == nil && len(e.URLs) > 0 && wanted.Check(version) && (highest == nil || version.GreaterThan(highest) || e.Version == chart.Version) {
			best, highest = e, version
		}
	}
	if highest == nil {
		return nil, fmt.Errorf("the repository does not have it at the version %q; check the name and the version", chart.Version)
	}
	address, err := repo.Parse(best.URLs[0])
	if err != nil {
		return nil, errors.New("the repository's index has no valid URL for it; tell its owner")
	}
	if address.Scheme != "oci" {
		return r.FetchFile(ctx, address.String())
	}
	if _, err := r.checkHost(address); err != nil {
		return nil, err
	}
	dir, tagged := path.Split(address.Path)
	name, _, _ := strings.Cut(tagged, ":")
	return r.pull(ctx, Chart{Repo: "oci://" + address.Host + dir, Name: name, Version: best.Version})
}

var helmEnvPattern = regexp.MustCompile(`(?i)^(?:(?:https?|no)_proxy|SSL_CERT_(?:FILE|DIR))=`)

// pull has helm fetch from a registry, with no credentials.
func (r *Remotes) pull(ctx context.Context, chart Chart) ([]byte, error) {
	dir, err := os.MkdirTemp("", "trueup-chart-")
	if err != nil {
		return nil, fmt.Errorf("%w; point TMPDIR at a writable directory", err)
	}
	defer os.RemoveAll(dir)
	args := []string{"pull", "--destination", dir, "--version=" + chart.Version, fmt.Sprint("--devel=", chart.Devel)}
	if keys, _ := r.options.Secret.read(); len(keys["ca.crt"]) > 0 && os.WriteFile(filepath.Join(dir, "ca.crt"), keys["ca.crt"], 0o600) == nil {
		args = append(args, "--ca-file", filepath.Join(dir, "ca.crt"))
	}
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	command := exec.CommandContext(ctx, "helm", append(args, "--", strings.TrimSuffix(chart.Repo, "/")+"/"+chart.Name)...) //nolint:gosec // No argument can pass for a flag.
	command.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool { return !helmEnvPattern.MatchString(variable) }), "HOME="+dir)
	said, err := command.CombinedOutput()
	archives, _ := filepath.Glob(filepath.Join(dir, "*.tgz"))
	if err != nil || len(archives) != 1 {
		why := cmp.Or(string(bytes.TrimSpace(said)), fmt.Sprint(err))
		return nil, fmt.Errorf("helm pull: %s; check its repo, name and version, and that helm is installed", redact.Truncate(new(redact.Secrets).Clean(why), 400))
	}
	if info, err := os.Stat(archives[0]); err == nil && info.Size() > r.limit {
		return nil, fmt.Errorf("it has more than %d bytes; raise limits.fileSize", r.limit)
	}
	return os.ReadFile(archives[0])
}
