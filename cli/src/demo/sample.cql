CREATE KEYSPACE demo;
USE demo;

CREATE TABLE planets (
    name text PRIMARY KEY,
    position int,
    radius_km int
);
INSERT INTO planets (name, position, radius_km) VALUES ('Mercury', 1, 2440);
INSERT INTO planets (name, position, radius_km) VALUES ('Venus', 2, 6052);
INSERT INTO planets (name, position, radius_km) VALUES ('Earth', 3, 6371);
INSERT INTO planets (name, position, radius_km) VALUES ('Mars', 4, 3390);
INSERT INTO planets (name, position, radius_km) VALUES ('Jupiter', 5, 69911);
INSERT INTO planets (name, position, radius_km) VALUES ('Saturn', 6, 58232);
INSERT INTO planets (name, position, radius_km) VALUES ('Uranus', 7, 25362);
INSERT INTO planets (name, position, radius_km) VALUES ('Neptune', 8, 24622);

CREATE TABLE moons (
    planet text,
    discovered int,
    name text,
    PRIMARY KEY (planet, discovered, name)
) WITH CLUSTERING ORDER BY (discovered DESC, name ASC);
INSERT INTO moons (planet, discovered, name) VALUES ('Mars', 1877, 'Phobos');
INSERT INTO moons (planet, discovered, name) VALUES ('Mars', 1877, 'Deimos');
INSERT INTO moons (planet, discovered, name) VALUES ('Jupiter', 1610, 'Io');
INSERT INTO moons (planet, discovered, name) VALUES ('Jupiter', 1610, 'Europa');
INSERT INTO moons (planet, discovered, name) VALUES ('Jupiter', 1610, 'Ganymede');
INSERT INTO moons (planet, discovered, name) VALUES ('Jupiter', 1610, 'Callisto');
INSERT INTO moons (planet, discovered, name) VALUES ('Jupiter', 1892, 'Amalthea');
INSERT INTO moons (planet, discovered, name) VALUES ('Saturn', 1655, 'Titan');
INSERT INTO moons (planet, discovered, name) VALUES ('Saturn', 1671, 'Iapetus');
INSERT INTO moons (planet, discovered, name) VALUES ('Saturn', 1672, 'Rhea');
INSERT INTO moons (planet, discovered, name) VALUES ('Saturn', 1789, 'Enceladus');
INSERT INTO moons (planet, discovered, name) VALUES ('Saturn', 1848, 'Hyperion');
INSERT INTO moons (planet, discovered, name) VALUES ('Uranus', 1787, 'Titania');
INSERT INTO moons (planet, discovered, name) VALUES ('Uranus', 1948, 'Miranda');
INSERT INTO moons (planet, discovered, name) VALUES ('Neptune', 1846, 'Triton');
INSERT INTO moons (planet, discovered, name) VALUES ('Neptune', 1949, 'Nereid');
