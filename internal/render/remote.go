package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/redact"
)

// Remote is something outside the repository that a kustomization names.
type Remote struct {
	// URL is that of a Git repository, a file, or a chart repository.
	URL string
	// Git marks a repository, which is wanted at Ref.
	Git bool
	Ref string
	// Chart marks a chart repository, and names the chart that is wanted from it at the version Ref.
	Chart string
	Devel bool
}

// GetLocation is the URL less its query, which may hold a token.
func (r Remote) GetLocation() string { return strings.SplitN(r.URL, "?", 2)[0] }

// Fetched is a repository's tree, or else the content of a file or of a chart's archive.
type Fetched struct {
	Tree    filetree.Tree
	Content []byte
	// Version changes when either does. It is empty after an error.
	Version string
}

// Fetch gets a remote. It must be safe for concurrent use.
type Fetch func(context.Context, Remote) (Fetched, error)

// remoteRoot is the directory under which a render sees each remote.
const remoteRoot = ".trueup-remote"

// remote matches what kustomize would hand to git or fetch itself.
var remote = regexp.MustCompile(`(?i)^(?:git::|[a-z][a-z0-9+]*://|github\.com[/:]|[\w.-]+@[\w.-]+:)`)

// parseRemote reads a URL as kustomize does, and returns the path inside what it names.
// Only where a directory may stand can it be a repository.
func parseRemote(name string, mayBeDirectory bool) (Remote, string) {
	address, rawQuery, _ := strings.Cut(strings.TrimPrefix(name, "git::"), "?")
	query, _ := url.ParseQuery(rawQuery)
	ref := cmp.Or(query.Get("ref"), query.Get("version"))
	if rest, short := strings.CutPrefix(address, "github.com"); short {
		address = "https://github.com/" + rest[1:]
	}
	host := regexp.MustCompile(`^(?:[\w+]+://[^/]*/|[^:]*:)`).FindString(address)
	rest := address[len(host):]
	if strings.HasPrefix(host, "http") && (!mayBeDirectory || isManifest(rest) || ref == "" && path.Ext(rest) != "" && path.Ext(rest) != ".git" && !strings.Contains(rest, "//")) {
		return Remote{URL: name}, path.Base(rest)
	}

	parts := strings.Split(rest, "/")
	end := min(2, len(parts))
	if i := slices.Index(parts, "_git"); i >= 0 {
		end = min(i+2, len(parts))
	} else if i := slices.Index(parts[1:], ""); i >= 0 {
		end = i + 1
	} else if i := slices.IndexFunc(parts, func(part string) bool { return strings.HasSuffix(part, ".git") }); i >= 0 {
		end = i + 1
	}
	return Remote{URL: host + strings.Join(parts[:end], "/"), Git: true, Ref: ref}, path.Join(parts[end:]...)
}

// mountRemote fetches what a kustomization names, and has it name the local copy instead.
func (f *fileSystem) mountRemote(t *text, name string, roles role) (string, error) {
	requested, within := parseRemote(name, roles&asResource != 0)
	shown := redact.MaskURLCredentials(strings.SplitN(name, "?", 2)[0])
	mounted, err := f.build.files.ask(workerRequest{Verb: fetch, Remote: requested, Path: within})
	if file, base := parseRemote(name, false); err != nil && requested.Git && !file.Git && requested.Ref == "" && !strings.Contains(name, ".git") {
		// Nothing in the URL says which of the two it is.
		if copied, fileErr := f.build.files.ask(workerRequest{Verb: fetch, Remote: file, Path: base}); fileErr == nil {
			requested, within, mounted, err = file, base, copied, nil
		}
	}
	if err != nil {
		return "", fmt.Errorf("%s names %s: %w", t.name, shown, err)
	}
	if f.build.remotes == nil {
		f.build.remotes = map[string]string{}
	}
	f.build.remotes[mounted.Path] = strings.TrimSuffix(redact.MaskURLCredentials(requested.GetLocation()), "/"+within)
	local := path.Join(upFrom(path.Dir(t.name)), mounted.Path, within)
	t.rewrite(func(n *yaml.Node) {
		if key, isKeyed := strings.CutSuffix(n.Value, "="+name); n.Value == name {
			n.Value = local
		} else if isKeyed && roles&asData != 0 {
			n.Value = key + "=" + local
		}
	}, "resources", "bases", "components", "path", "files", "envs", "patchesStrategicMerge", "configurations", "generators", "transformers", "crds", "valuesFile")
	return local, nil
}

// upFrom returns the way from a directory to the repository's root.
func upFrom(dir string) string {
	if dir == "." {
		return dir
	}
	return strings.Repeat("../", strings.Count(dir, "/")+1)
}

// rewrite visits the scalars of a kustomization that stand right under any of the keys.
func (t *text) rewrite(change func(*yaml.Node), keys ...string) {
	var visit func(n *yaml.Node, key string)
	visit = func(n *yaml.Node, key string) {
		if n.Kind == yaml.ScalarNode && slices.Contains(keys, key) {
			change(n)
		}
		for i, below := range n.Content {
			if n.Kind == yaml.SequenceNode {
				visit(below, key)
			} else if i%2 == 1 && n.Content[i-1].Value != "valuesInline" {
				visit(below, n.Content[i-1].Value)
			}
		}
	}
	visit(t.chunks[0].root, "")
	t.reencode()
}

func (t *text) reencode() {
	// What was parsed can be written again.
	t.chunks[0].source, _ = yaml.String(t.chunks[0].root)
}

// remoteOf returns the directory of the remote that a path lies in, or "".
func remoteOf(name string) string {
	if parts := strings.SplitN(name, "/", 3); len(parts) > 1 && parts[0] == remoteRoot {
		return parts[0] + "/" + parts[1]
	}
	return ""
}

// named puts the remotes' URLs in place of their directories, for a person.
func (b *build) named(text string) string {
	for dir, address := range b.remotes {
		text = strings.ReplaceAll(text, dir+"/", address+"/")
	}
	return text
}

// mount answers a worker's request for a remote, in the parent.
func (v *view) mount(q workerRequest) (workerResponse, error) {
	if v.request.Fetch == nil {
		return workerResponse{}, errors.New("nothing remote is fetched here")
	}
	fetched, err := v.request.Fetch(v.ctx, q.Remote)
	if v.record.remotes == nil {
		v.record.remotes = map[Remote]string{}
	}
	v.record.remotes[q.Remote] = fetched.Version
	if err != nil || q.Remote.Chart != "" {
		return workerResponse{Content: fetched.Content}, err
	}
	if fetched.Tree == nil {
		fetched.Tree = filetree.NewOverlay(filetree.Empty{}, map[string][]byte{q.Path: fetched.Content})
	}
	// One repository must be one directory, or kustomize could not see a circle.
	dir := v.mounts[q.Remote]
	if dir == "" {
		// The name can show in an origin annotation, so it is the same in every piece, and says nothing of a password.
		for dir = fmt.Sprintf("%s/%x", remoteRoot, newLink(redact.MaskURLCredentials(q.Remote.GetLocation()), q.Remote.Ref)); v.remotes[dir] != nil; {
			dir += "+"
		}
		v.mounts[q.Remote], v.remotes[dir] = dir, fetched.Tree
	}
	return workerResponse{Path: dir}, nil
}
