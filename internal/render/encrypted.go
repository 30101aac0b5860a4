package render

import (
	"cmp"
	"errors"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/trueup-dev/trueup/internal/object"
)

// Files are decrypted as they are read, but a patch or a kustomization may add the annotation
// that disables decryption later. So a build that finds the annotation on a decrypted object
// starts again, and a file that cannot be decrypted fails a build only if an object needs it.

// errRebuildEncrypted restarts a build, after a documentSet was added to keptEncrypted.
var errRebuildEncrypted = errors.New("an object that must stay encrypted was decrypted")

// documentSet is the documents of one kind in one file.
type documentSet struct{ file, kind string }

// decryptionState tracks the encrypted manifests of one build.
type decryptionState struct {
	// decrypted are the sets that were decrypted; keptEncrypted, those that must not be.
	decrypted, keptEncrypted []documentSet
	// undecryptable holds why files could not be decrypted, until an object of theirs turns out to disable decryption.
	undecryptable []decryptionError
}

type decryptionError struct {
	file string
	err  error
}

func hasSOPSMetadata(document *yaml.Node) bool { return child(child(document, "sops"), "mac") != nil }

func isDecryptionDisabled(document *yaml.Node, defaults []MetadataDefaults) bool {
	annotations := child(child(document, "metadata"), "annotations")
	return object.IsDecryptionDisabled(func(key string) string {
		value := scalar(annotations, key)
		for _, d := range slices.Backward(defaults) {
			if kind := getGroupKind(document); d.Kinds.Match(kind.Group, kind.Kind) {
				value = cmp.Or(value, d.Annotations[key])
			}
		}
		return value
	})
}

// runUntilStable runs a build, and again for as long as it decrypts an object that must stay encrypted.
func runUntilStable(from files, work job) (*build, error) {
	var keptEncrypted []documentSet
	for {
		b := newBuild(from, work)
		b.keptEncrypted = keptEncrypted
		err := b.run()
		if errors.Is(err, errRebuildEncrypted) {
			keptEncrypted = b.keptEncrypted
			continue
		}
		if len(b.undecryptable) > 0 && !b.Outgrown {
			// Ciphertext is the likely cause of any other error.
			err, b.Unreadable = b.undecryptable[0].err, true
		}
		return b, err
	}
}

// openManifests parses a file of manifests, and decrypts each document that does not disable decryption.
// isCommitted is false if content has been decrypted already.
func (b *build) openManifests(name string, content []byte, isCommitted bool) (*text, error) {
	original, err := parseText(name, content)
	if err == nil && b.Request.Decrypts && isCommitted {
		b.recordPlainInput(original)
	}
	if !encrypted(content) {
		return original, err
	}
	var documents []*chunk
	if err == nil {
		documents = original.listDocuments()
	}
	staysEncrypted := func(c *chunk) bool {
		return isDecryptionDisabled(c.root, b.Request.Defaults) || slices.Contains(b.keptEncrypted, documentSet{name, scalar(c.root, "kind")})
	}
	if len(documents) > 0 && !slices.ContainsFunc(documents, func(c *chunk) bool { return !staysEncrypted(c) }) {
		return original, nil
	}
	content, err = b.open(name, content, false)
	if err != nil {
		if len(documents) == 0 || slices.ContainsFunc(documents, func(c *chunk) bool { return !hasSOPSMetadata(c.root) }) {
			return nil, err
		}
		b.undecryptable = append(b.undecryptable, decryptionError{name, err})
		return original, nil
	}
	plain, err := parseText(name, content)
	if err != nil {
		return nil, err
	}
	plainDocuments := plain.listDocuments()
	for i, c := range plainDocuments {
		if len(documents) == len(plainDocuments) && staysEncrypted(documents[i]) {
			c.source, c.root = documents[i].source, documents[i].root
		} else {
			b.decrypted = append(b.decrypted, documentSet{name, scalar(c.root, "kind")})
		}
	}
	return plain, nil
}

func (t *text) listDocuments() []*chunk {
	var documents []*chunk
	for i := range t.chunks {
		if t.chunks[i].root != nil {
			documents = append(documents, &t.chunks[i])
		}
	}
	return documents
}

// checkStaysEncrypted is for a built object that disables decryption. file is its origin.
func (b *build) checkStaysEncrypted(node *yaml.Node, file string) error {
	if hasSOPSMetadata(node) {
		b.undecryptable = slices.DeleteFunc(b.undecryptable, func(e decryptionError) bool { return b.named(e.file) == file })
		return nil
	}
	for _, set := range b.decrypted {
		// An object whose origin is unknown has its kustomization as file.
		isOrigin := b.named(set.file) == file || isKustomizationFile(file) && set.kind != object.Secret.Kind && set.kind != object.ConfigMap.Kind
		if !isOrigin || set.kind != scalar(node, "kind") {
			continue
		}
		if slices.Contains(b.keptEncrypted, set) {
			return errors.New("it disables decryption, but its file is encrypted as a whole; encrypt only its values, with --encrypted-regex")
		}
		b.keptEncrypted = append(b.keptEncrypted, set)
		return errRebuildEncrypted
	}
	return nil
}
