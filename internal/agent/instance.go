package agent

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// lockInstanceFile locks file for the life of the process, and stores identity in it. It returns the identity
// that the file had: the process with that identity has exited, or it would hold the lock. So the Lease of
// a process that was killed need not expire first. predecessor is "" if file cannot be locked.
func lockInstanceFile(file, identity string) (predecessor string, unlock func()) {
	_ = os.MkdirAll(filepath.Dir(file), 0o700)
	handle, err := os.OpenFile(file, os.O_RDWR|os.O_CREATE, 0o600) //nolint:gosec // It is in the agent's own cache directory.
	if err != nil {
		return "", func() {}
	}
	unlock = func() { _ = handle.Close() }
	if syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return "", unlock
	}
	// Without the file, the next process waits for the Lease to expire.
	stored, _ := io.ReadAll(handle)
	_ = handle.Truncate(0)
	_, _ = handle.WriteAt([]byte(identity), 0)
	return string(stored), unlock
}
