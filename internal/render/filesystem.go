package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// mountPoint is where kustomize finds the repository. Were it the root, a path
// with one .. too many would be cleaned into a valid one.
const mountPoint = "/.trueup-repository"

// fileSystem serves a tree to kustomize, and checks each file on the way.
type fileSystem struct {
	// A build calls only the two methods below. Any other would panic in the
	// worker, rather than reach the disk.
	filesys.FileSystem
	build *build

	uses map[string]use
	// origins are the files that originKey counts; generators, by kind.
	origins      []string
	generators   map[string][]generator
	customSchema bool
	// standIns are those of the piece that are yet to be read. due is whether kustomize is on its way to the first.
	standIns []syntheticFile
	due      bool
	// local is whether an object may be marked as local-config.
	local bool
	// fault is the first error that must fail the build.
	fault error
}

func newFileSystem(b *build) *fileSystem {
	return &fileSystem{build: b, uses: map[string]use{}, generators: map[string][]generator{}, standIns: b.Piece.StandIns, due: b.Piece.StandIns != nil}
}

func (f *fileSystem) fail(err error) error {
	f.fault = cmp.Or(f.fault, err)
	return err
}

func (f *fileSystem) ask(v verb, absolute string) (string, workerResponse, error) {
	name, inside := strings.CutPrefix(path.Clean(absolute)+"/", mountPoint+"/")
	if !inside {
		return "", workerResponse{}, f.fail(fmt.Errorf("%s: a path %w", cmp.Or(f.uses[absolute].by, f.build.Request.Dir), filetree.ErrOutside))
	}
	name = path.Clean(name)
	a, err := f.build.files.ask(workerRequest{Verb: v, Path: name})
	if err != nil {
		return name, a, f.fail(err)
	}
	if a.Kind != filetree.Missing {
		return name, a, nil
	}
	if u := f.uses[absolute]; u.roles == asData|asSecret {
		// It may be a literal that was written under files.
		return name, a, f.fail(fmt.Errorf("%s: one of a secretGenerator's files does not exist; commit it, or correct the name", u.by))
	}
	if by := f.uses[absolute].by; by != "" {
		return name, a, f.fail(fmt.Errorf("%s names %s, which does not exist; commit it, or correct the name", by, name))
	}
	return name, a, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

// staged reports whether a path is one of the copies that were made for helm.
func (f *fileSystem) staged(absolute string) bool {
	return f.build.scratch != "" && strings.HasPrefix(path.Clean(absolute), f.build.scratch+"/")
}

// CleanedAbs implements filesys.FileSystem.
func (f *fileSystem) CleanedAbs(absolute string) (filesys.ConfirmedDir, string, error) {
	_, found, err := f.ask(stat, absolute)
	actual := path.Join(mountPoint, found.Path)
	if found.Kind == filetree.Dir {
		return filesys.ConfirmedDir(actual), "", err
	}
	return filesys.ConfirmedDir(path.Dir(actual)), path.Base(actual), err
}

// ReadFile implements filesys.FileSystem.
func (f *fileSystem) ReadFile(absolute string) ([]byte, error) {
	if f.staged(absolute) {
		content, err := os.ReadFile(absolute) //nolint:gosec // The worker wrote it.
		return content, cmp.Or(err, refuseEncryptedValues(path.Base(absolute), content))
	}
	if content, is, err := f.readSyntheticFile(absolute); is {
		return content, err
	}
	name, file, err := f.ask(read, absolute)
	if err != nil {
		return nil, err
	}
	if file.Kind == filetree.Dir {
		return nil, &fs.PathError{Op: "read", Path: name, Err: errors.New("is a directory")}
	}
	content, err := f.serve(name, f.uses[absolute], file.Content)
	if err != nil {
		return nil, f.fail(err)
	}
	return content, nil
}

func (f *fileSystem) serve(name string, u use, content []byte) ([]byte, error) {
	var err error
	switch {
	case u.roles&asValues != 0:
		err = refuseEncryptedValues(name, content)
	case u.roles == asResource:
		// serveYAML decrypts it, document by document.
	case u.roles&(asResource|asYAML|asSecret) != 0:
		content, err = f.build.open(name, content, u.roles&asSecret != 0 && u.roles&asYAML == 0)
	case u.roles == 0 && encrypted(content):
		err = fmt.Errorf("%s is encrypted, and only what a kustomization itself names is decrypted; name it under resources, patches or secretGenerator", name)
	}
	if err != nil {
		return nil, err
	}
	if u.roles&asSecret != 0 {
		decoded, _ := decode(content)
		f.build.secrets = append(f.build.secrets, decoded)
	}
	isKustomization := isKustomizationFile(name)
	switch {
	case u.roles&(asResource|asYAML) != 0 || isKustomization && u.roles&asData == 0:
		return f.serveYAML(name, u, content, isKustomization && u.roles == 0)
	case u.roles&(asEnv|asData) == asEnv:
		decoded, err := decode(content)
		return []byte(decoded), errors.Join(refuseLFS(name, content), err)
	default:
		return content, refuseLFS(name, content)
	}
}

func isKustomizationFile(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

func (f *fileSystem) serveYAML(name string, u use, content []byte, isKustomization bool) ([]byte, error) {
	t, err := f.build.openManifests(name, content, u.roles == asResource || isKustomization)
	if err != nil {
		return nil, err
	}
	f.build.secrets = append(f.build.secrets, t.secretTexts()...)
	if isKustomization {
		err := f.readKustomization(t)
		return []byte(t.String()), err
	}
	f.detectLocalConfig(t.String())
	if u.roles&asYAML != 0 {
		f.build.detectReplacements([]byte(t.String()))
	}
	var manifests []manifest
	if u.roles&asResource != 0 {
		manifests, err = t.manifests("")
		if err = cmp.Or(err, f.build.weigh(len(manifests))); err != nil {
			return nil, err
		}
	}
	if u.roles&asData == 0 {
		t.mark(manifests, len(f.origins))
		f.origins = append(f.origins, name)
	} else if t.String() != string(content) {
		return nil, fmt.Errorf("%s is both a manifest and a generator's data, which is kept byte for byte; save it as UTF-8 with LF line ends", name)
	}
	return []byte(t.String()), nil
}
