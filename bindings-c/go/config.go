package vcast

// #include <vcast.h>
import "C"

// Config holds a node's settings. With the zero value, no packet leaves the machine.
type Config struct {
	// File names a TOML file of settings.
	File string
	// TOML is the text of such a file. Give at most one of the two.
	TOML string
	// Settings are applied after that and after variables such as VCAST_NAME. They are plain text:
	// "4 MiB", "700ms", "true", "a,b:27500".
	Settings map[string]string
}

func (config Config) build() (*C.vcast_config, error) {
	raw, err := config.load()
	if err != nil {
		return nil, err
	}
	for key, value := range config.Settings {
		if err := set(raw, key, value); err != nil {
			C.vcast_config_free(raw)
			return nil, err
		}
	}
	return raw, nil
}

func (config Config) load() (*C.vcast_config, error) {
	if config.File != "" && config.TOML != "" {
		return nil, &Error{ErrArgument, "File and TOML are both given; give one"}
	}
	source, err := cString(config.File + config.TOML)
	if err != nil {
		return nil, err
	}
	var raw *C.vcast_config
	var result uint32
	if config.File != "" {
		result, err = C.vcast_config_load(source, &raw)
	} else {
		result, err = C.vcast_config_from_toml(source, &raw)
	}
	return raw, check(result, err)
}

func set(raw *C.vcast_config, key, value string) error {
	cKey, err := cString(key)
	if err != nil {
		return err
	}
	cValue, err := cString(value)
	if err != nil {
		return err
	}
	result, errno := C.vcast_config_set(raw, cKey, cValue)
	return check(result, errno)
}

// CreateKeyFile writes a new random cluster key to a new file that only its owner can read. It never overwrites.
func CreateKeyFile(path string) error {
	cPath, err := cString(path)
	if err != nil {
		return err
	}
	result, errno := C.vcast_key_file_create(cPath)
	return check(result, errno)
}
