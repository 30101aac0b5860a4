package render

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	pathpkg "path"
	"slices"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// verb is what a worker asks of the tree.
type verb uint8

const (
	stat verb = iota + 1
	read
	list
	// decipher asks for the plain form of Content.
	decipher
	fetch
	// scratch asks for a directory to stage charts in, and for the path of helm.
	scratch
)

// workerRequest is a worker's message: about a path, or with no verb, its outcome.
type workerRequest struct {
	Verb    verb
	Path    string
	Remote  Remote
	Content []byte

	Report report
	Err    string
}

// workerResponse is the parent's message: about a path, or with Job, new work.
type workerResponse struct {
	// Path is where the question's path leads, after links.
	Path    string
	Kind    filetree.Kind
	Content []byte
	Entries []filetree.Entry
	Err     string

	Job *job
}

type job struct {
	Request Request
	Limits  Limits
	Piece   partition
	// Within is the one directory or file that the piece builds, if the worker may answer with an outline of that.
	Within string
	// A build is large from Many objects on. Large is whether this one is known to be.
	Many  int
	Large bool
	// Spare is whether the job has the worker that is kept for small ones.
	Spare bool
}

// view answers a worker's questions from one tree, and records them.
type view struct {
	ctx     context.Context //nolint:containedctx // It ends with the render.
	request Request
	tree    filetree.Tree
	// mounts are the remotes' directories, and remotes the trees in those.
	mounts   map[Remote]string
	remotes  map[string]filetree.Tree
	scratch  string
	fileSize int64
	// record takes note of all that the job is given.
	record *outcome
	// last is the file that was read last, the likeliest cause of a crash.
	last string
	// damage is a fault of the tree's store, which spoils the whole render.
	damage error
}

func (v *view) handleRequest(q workerRequest) workerResponse {
	a, err := v.readPath(q)
	if errors.Is(err, filetree.ErrCorrupt) {
		v.damage = err
	}
	if large, is := errors.AsType[*filetree.TooLargeError](err); is {
		err = fmt.Errorf("%s: %w, and the limit is %d; split it, exclude it, or raise limits.fileSize", q.Path, large, v.fileSize)
	}
	if err != nil {
		a.Err = err.Error()
	}
	return a
}

func (v *view) readPath(q workerRequest) (workerResponse, error) {
	switch dir := remoteOf(q.Path); {
	case q.Verb == fetch:
		return v.mount(q)
	case q.Verb == decipher:
		v.record.keys = new(versionOfKeys(v.request))
		plain, err := decrypt(v.ctx, q.Path, q.Content, v.request.Keys)
		return workerResponse{Content: plain}, err
	case q.Verb == scratch:
		return v.makeScratch()
	case v.remotes[dir] != nil:
		// The remote's revision stands for all that is read of it.
		q.Path = pathpkg.Join(".", q.Path[len(dir):])
		a, err := v.readPathFrom(v.remotes[dir], inputRecord{}, "remote:", q)
		a.Path = pathpkg.Join(dir, a.Path)
		return a, err
	}
	return v.readPathFrom(v.tree, v.record.answers, "", q)
}

func (v *view) makeScratch() (workerResponse, error) {
	helm, err := exec.LookPath("helm")
	if err != nil {
		return workerResponse{}, errors.New("helmCharts needs the program helm; install it")
	}
	if v.scratch, err = os.MkdirTemp("", "trueup-charts-"); err != nil {
		return workerResponse{}, fmt.Errorf("%w; point TMPDIR at a writable directory", err)
	}
	return workerResponse{Path: v.scratch, Content: []byte(helm)}, nil
}

func (v *view) close() {
	if v.scratch != "" {
		_ = os.RemoveAll(v.scratch)
	}
}

// readPathFrom records what the answer depends on in inputs, and an empty file under its path with the given prefix.
func (v *view) readPathFrom(tree filetree.Tree, inputs inputRecord, prefix string, q workerRequest) (workerResponse, error) {
	isLink := false
	path, found, err := filetree.Resolve(tree, q.Path, func(path string, e filetree.Entry) {
		inputs[input{path, entry}] = describe(e)
		isLink = isLink || e.Kind == filetree.Link && pathpkg.Base(path) == pathpkg.Base(q.Path)
	})
	a := workerResponse{Path: path, Kind: found.Kind}
	switch {
	case err != nil:
	case q.Verb == read && found.Kind == filetree.File:
		v.last = q.Path
		if a.Content, err = tree.Read(path, v.fileSize); err == nil && isEmptyFile(q.Path, a.Content) {
			v.record.emptyFiles = append(v.record.emptyFiles, prefix+q.Path)
		}
	case isLink && found.Kind == filetree.Missing:
		v.record.emptyFiles = append(v.record.emptyFiles, prefix+q.Path)
	case q.Verb == list && found.Kind == filetree.Dir:
		a.Entries, err = tree.List(path)
		inputs[input{path, listing}] = describeListing(a.Entries)
		a.Entries = slices.Clone(a.Entries)
		for i := range a.Entries {
			a.Entries[i].Hash = ""
		}
	}
	return a, err
}
