package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Secret is a set of named files, as a Kubernetes Secret is. The zero value is none.
type Secret struct {
	// Location is how messages name it.
	Location string
	Read     func() (map[string][]byte, error)
}

// NewDirectorySecret returns the secret whose keys are the files of a directory.
func NewDirectorySecret(dir string) Secret {
	return Secret{Location: dir, Read: func() (map[string][]byte, error) {
		keys := map[string][]byte{}
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			// The kubelet keeps its versions under names that begin with dots.
			if err == nil && !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() {
				keys[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name())) //nolint:gosec // The configuration names the directory.
			}
		}
		if failure, is := errors.AsType[*fs.PathError](err); is {
			return nil, fmt.Errorf("cannot read the secret %s: %w; make it a directory of files that the agent's user can read", failure.Path, failure.Err)
		}
		return keys, nil
	}}
}

func (s Secret) read() (map[string][]byte, error) {
	if s.Read == nil {
		return nil, nil
	}
	keys, err := s.Read()
	if err != nil {
		return nil, actionableError(err.Error())
	}
	return keys, nil
}

func (s Secret) newKeyError(key, problem string) error {
	return actionableError(fmt.Sprintf("%s in %s %s", key, s.Location, problem))
}
